"""Keeps a git source in the cache: cloned once, checked out commit by commit, and switched over in one step."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qs

from skill_mcp_server.core.cache import discard, mark_used, new_folder
from skill_mcp_server.core.errors import SettingsError, reason
from skill_mcp_server.core.files import write_atomically
from skill_mcp_server.core.full_disk import FullDiskError, tells_of_full_disk
from skill_mcp_server.core.guard import confine
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.skill import Problem
from skill_mcp_server.core.text import printable, without_credentials
from skill_mcp_server.sources.git_checkout import Checkout
from skill_mcp_server.sources.git_repository import GitError, GitRepository, GitTimeoutError
from skill_mcp_server.sources.remarks import as_problems, within

_URL_AND_REF = re.compile(
    r"""
    (?P<url>
        \w+://[^/]*/[^@]*  # https://user@host/path
        | [^/:]+:[^@]*     # git@host:path
        | /[^@]*           # /path
    )
    (?:@(?P<ref>.+))?
    """,
    re.VERBOSE,
)
FULL_COMMIT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


@dataclass(frozen=True)
class GitRemote:
    """Turns a source of the form `git+URL[@REF][#subdirectory=DIR]` into a folder."""

    location: str
    """The source as it may be shown, without credentials."""
    url: str = field(repr=False)
    """The address to fetch from, with any credentials."""
    ref: str
    subdirectory: str
    folder: Path
    """Its place in the cache, with the repository and a checkout of each recent commit."""

    @classmethod
    def parse(cls, text: str, *, cache: Path) -> "GitRemote":
        location = without_credentials(text)
        address, _, fragment = text.removeprefix("git+").partition("#")
        match = _URL_AND_REF.fullmatch(address)
        if match is None:
            raise _malformed(location)
        ref = match["ref"] or "HEAD"
        if ref.startswith(("-", "+")):  # git would take it for an option, or for part of a refspec.
            raise _malformed(location)

        subdirectory = ""
        if fragment:
            options = parse_qs(fragment.replace("+", "%2B"))  # A plus sign is not a space here.
            if options.keys() != {"subdirectory"}:
                raise _malformed(location)
            subdirectory = options["subdirectory"][0].strip("/")
        folder = cache / digest(without_credentials(address))
        return cls(location=location, url=match["url"], ref=ref, subdirectory=subdirectory, folder=folder)

    @property
    def pointer(self) -> Path:
        """The file that names the commit in service."""
        return self.folder / "current"

    def checkout(self) -> Path:
        """Returns the checkout in service. The remote is asked only if there is none."""
        checkout = self._current_checkout() or self.update()
        mark_used(self.folder)
        mark_used(checkout)
        return checkout

    def root_in(self, checkout: Path) -> Path:
        """Returns the folder in `checkout` that holds the skills, or raises an error if it has none."""
        root = confine(checkout / self.subdirectory, [checkout])
        if root is not None and root.path.exists():
            return root.path
        message = f"The source {self.location} has no folder {self.subdirectory}."
        for remark in Checkout(checkout).remarks():
            if self.subdirectory.startswith(f"{remark.path}/"):
                message += f" {printable(remark.path)}: {remark.message} {remark.fix}"
        raise SettingsError(message)

    def problems_in(self, checkout: Path) -> list[Problem]:
        """Returns a warning for each thing that was passed over in the folder that holds the skills."""
        root = "/".join(self.root_in(checkout).relative_to(checkout).parts)
        return as_problems(within(Checkout(checkout).remarks(), root), checkout)

    def update(self) -> Path:
        """Fetches the ref, puts its commit in service, and returns the checkout."""
        # Importing filelock takes 11 ms.
        from filelock import FileLock  # noqa: PLC0415

        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            mark_used(self.folder)
            with FileLock(self.folder / "lock"):
                return self._switch_to(self._fetch())
        except GitError as error:
            raise self._fetch_failure(error.cause) from None
        except OSError as error:
            raise self._fetch_failure(reason(error)) from None

    def _fetch(self) -> Path:
        """Fetches into the cached repository or, if that fails, into a new one, which then replaces it."""
        cached = self.folder / "repository"
        was_cached = cached.exists()
        try:
            return self._fetch_into(cached)
        except GitError as error:
            # Damage shows as too many different errors to tell it from a remote's failure by its words.
            if not was_cached or isinstance(error, GitTimeoutError) or tells_of_full_disk(error.cause):
                raise
        with new_folder(cached) as fresh:
            checkout = self._fetch_into(fresh)
            discard(cached)
        return checkout

    def _fetch_into(self, path: Path) -> Path:
        repository = GitRepository(path, url=self.url)
        commit = repository.fetch(self.ref)
        checkout = Checkout(self._checkout_of(commit))
        if not checkout.is_whole():
            checkout.write(repository, repository.entries(commit))
        checkout.add_lfs_files(repository)
        repository.drop_old_objects(lfs_pointers=checkout.lfs_pointers())
        return checkout.folder

    def _switch_to(self, checkout: Path) -> Path:
        self.root_in(checkout)  # A commit without the folder must not replace one that has it.
        previous = self._current_checkout()
        if previous != checkout:
            write_atomically(self.pointer, checkout.name.encode())
            if previous:
                mark_used(previous)  # A run, or another server, may still be using it.
        return checkout

    def _checkout_of(self, commit: str) -> Path:
        return self.folder / "commits" / commit

    def _current_checkout(self) -> Path | None:
        with suppress(OSError):
            commit = self.pointer.read_text(encoding="ascii", errors="replace")
            checkout = self._checkout_of(commit)
            if FULL_COMMIT_ID.fullmatch(commit) and checkout.is_dir():
                return checkout
        return None

    def _fetch_failure(self, cause: str) -> SettingsError:
        shown = printable(without_credentials(cause)).rstrip(".")
        kind = FullDiskError if tells_of_full_disk(cause) else SettingsError
        return kind(f"The source {self.location} cannot be fetched: {shown}.")


def _malformed(location: str) -> SettingsError:
    return SettingsError(f"The source {location} is not of the form git+URL[@REF][#subdirectory=DIR].")
