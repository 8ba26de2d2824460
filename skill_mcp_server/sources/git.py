"""Keeps a git source in the cache: cloned once, checked out commit by commit, and switched over in one step."""

import os
import re
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qs

from skill_mcp_server.core.errors import SettingsError, reason
from skill_mcp_server.core.files import write_atomically
from skill_mcp_server.core.guard import confine
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.text import printable, without_credentials
from skill_mcp_server.sources.git_repository import GitError, GitRepository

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
# Another server may still be serving an earlier commit.
_KEEP_OLD_SECONDS = 24 * 3600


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
        return self._current_checkout() or self.update()

    def root_in(self, checkout: Path) -> Path:
        """Returns the folder in `checkout` that holds the skills, or raises an error if it has none."""
        root = confine(checkout / self.subdirectory, [checkout])
        if root is None or not root.path.exists():
            raise SettingsError(f"The source {self.location} has no folder {self.subdirectory}.")
        return root.path

    def update(self) -> Path:
        """Fetches the ref, puts its commit in service, and returns the checkout."""
        # Importing filelock takes 11 ms.
        from filelock import FileLock  # noqa: PLC0415

        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / "lock"):
                return self._fetch_and_switch()
        except GitError as error:
            raise self._fetch_failure(error.cause) from None
        except OSError as error:
            raise self._fetch_failure(reason(error)) from None

    def _fetch_and_switch(self) -> Path:
        repository = GitRepository(self.folder / "repository", url=self.url)
        commit = repository.fetch(self.ref)
        checkout = self._checkout_of(commit)
        if not checkout.is_dir():
            repository.check_out(commit, checkout)
        self.root_in(checkout)  # A commit without the folder must not replace one that has it.

        previous = self._current_checkout()
        if previous != checkout:
            write_atomically(self.pointer, commit.encode())
            if previous:
                os.utime(previous)  # Its age counts from when it left service.
            _delete_old_checkouts(current=checkout)
        return checkout

    def _checkout_of(self, commit: str) -> Path:
        return self.folder / "commits" / commit

    def _current_checkout(self) -> Path | None:
        with suppress(OSError):
            commit = self.pointer.read_text()
            checkout = self._checkout_of(commit)
            if commit and checkout.is_dir():
                return checkout
        return None

    def _fetch_failure(self, cause: str) -> SettingsError:
        shown = printable(without_credentials(cause)).rstrip(".")
        return SettingsError(f"The source {self.location} cannot be fetched: {shown}.")


def _malformed(location: str) -> SettingsError:
    return SettingsError(f"The source {location} is not of the form git+URL[@REF][#subdirectory=DIR].")


def _delete_old_checkouts(*, current: Path) -> None:
    for checkout in current.parent.iterdir():
        if checkout == current:
            continue
        age = time.time() - checkout.stat().st_mtime
        if age > _KEEP_OLD_SECONDS:
            shutil.rmtree(checkout, ignore_errors=True)
