"""A git source: cloned once, checked out commit by commit, and switched over in one step."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qs

from skill_mcp_server.core.errors import SettingsError, reason
from skill_mcp_server.core.files import write_atomically
from skill_mcp_server.core.guard import confine
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.programs import find_program
from skill_mcp_server.core.text import printable, without_credentials

_URL_AND_REF = re.compile(r"(\w+://[^/]*/[^@]*|[^/:]+:[^@]*|/[^@]*)(?:@(.+))?")
_FETCH_SECONDS = 300
# Another server may still be serving an earlier commit.
_KEEP_OLD_SECONDS = 24 * 3600
_NEVER_PROMPT = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
}
# On Windows git would refuse long paths, and would give scripts line ends that break them.
_AS_COMMITTED = ("-c", "core.longpaths=true", "-c", "core.autocrlf=false", "-c", "core.eol=lf")
# Set when the server is started from a git hook, and would point git at that repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")


@dataclass(frozen=True)
class GitRemote:
    location: str
    url: str = field(repr=False)
    ref: str
    subdirectory: str
    folder: Path

    @classmethod
    def parse(cls, text: str, *, cache: Path) -> "GitRemote":
        address, _, fragment = text.removeprefix("git+").partition("#")
        options = parse_qs(fragment.replace("+", "%2B"))
        location = without_credentials(text)
        match = _URL_AND_REF.fullmatch(address)
        if not match or (match[2] or "").startswith(("-", "+")) or (fragment and options.keys() != {"subdirectory"}):
            raise SettingsError(f"The source {location} is not of the form git+URL[@REF][#subdirectory=DIR].")
        subdirectory = options.get("subdirectory", [""])[0].strip("/")
        return cls(location, match[1], match[2] or "HEAD", subdirectory, cache / digest(without_credentials(address)))

    @property
    def pointer(self) -> Path:
        """The file that names the commit in service."""
        return self.folder / "current"

    def checkout(self) -> Path:
        """The commit in service. The remote is asked only if there is none."""
        return self._current() or self.update()

    def root_in(self, checkout: Path) -> Path:
        root = confine(checkout / self.subdirectory, [checkout])
        if root is None or not root.path.exists():
            raise SettingsError(f"The source {self.location} has no folder {self.subdirectory}.")
        return root.path

    def update(self) -> Path:
        from filelock import FileLock

        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / "lock"):
                checkout = self.folder / "commits" / self._fetch()
                if not checkout.is_dir():
                    self._check_out(checkout)
                self.root_in(checkout)  # A commit without the folder must not replace one that has it.
                if (previous := self._current()) != checkout:
                    write_atomically(self.pointer, checkout.name.encode())
                    self._prune(previous, checkout)
                return checkout
        except OSError as error:
            raise self._failure(reason(error)) from None

    def _current(self) -> Path | None:
        with suppress(OSError):
            if (commit := self.pointer.read_text()) and (checkout := self.folder / "commits" / commit).is_dir():
                return checkout
        return None

    def _fetch(self) -> str:
        # Under our own lock, git's can only be left over from a process that was killed.
        for leftover in (self.folder / "repository").glob("*.lock"):
            leftover.unlink()
        self._git("init", "--quiet", "--bare", "--template=")
        fetch = ("fetch", "--quiet", "--no-tags", "--no-auto-gc", "--no-write-fetch-head")
        try:
            self._git(*fetch, "--depth=1", "origin", f"+{self.ref}:refs/served")
            wanted = "refs/served"
        except SettingsError as error:
            # Only a full fetch finds an abbreviated commit, or works with a plain file server.
            if not re.fullmatch(r"[0-9a-f]{7,40}", self.ref) and "dumb http" not in str(error):
                raise
            shallow = ["--unshallow"] if (self.folder / "repository" / "shallow").exists() else []
            refs = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", "+HEAD:refs/served")
            self._git(*fetch, "--update-head-ok", *shallow, "origin", *refs)
            wanted = "refs/served" if self.ref == "HEAD" else self.ref
        return self._git("rev-parse", "--verify", f"{wanted}^{{commit}}")

    def _check_out(self, checkout: Path) -> None:
        checkout.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=checkout.parent) as scratch:
            tree = Path(scratch, "tree")
            tree.mkdir()
            index = str(Path(scratch, "index"))
            self._git(f"--work-tree={tree}", "read-tree", "--reset", "-u", checkout.name, GIT_INDEX_FILE=index)
            tree.rename(checkout)

    def _prune(self, previous: Path | None, current: Path) -> None:
        if previous:
            os.utime(previous)
        for old in current.parent.iterdir():
            if old != current and time.time() - old.stat().st_mtime > _KEEP_OLD_SECONDS:
                shutil.rmtree(old, ignore_errors=True)

    def _git(self, *arguments: str, **variables: str) -> str:
        env = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
        # As a variable, the URL is neither written to the repository nor shown in the process list.
        slot = int(env.get("GIT_CONFIG_COUNT") or 0)
        env |= {f"GIT_CONFIG_KEY_{slot}": "remote.origin.url", f"GIT_CONFIG_VALUE_{slot}": self.url}
        env |= {"GIT_CONFIG_COUNT": str(slot + 1), "GIT_DIR": str(self.folder / "repository"), "LC_ALL": "C"}
        if not (git := find_program("git")):
            raise self._failure("git is not installed")
        with subprocess.Popen(
            [git, *_AS_COMMITTED, *arguments],
            env=env | _NEVER_PROMPT | variables,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,  # With no terminal, ssh cannot ask either.
        ) as process:
            try:
                output, errors = process.communicate(timeout=_FETCH_SECONDS)
            except BaseException as error:
                if sys.platform != "win32":
                    os.killpg(process.pid, signal.SIGKILL)
                process.kill()
                if isinstance(error, subprocess.TimeoutExpired):
                    raise self._failure(f"git did not finish in {_FETCH_SECONDS} s") from None
                raise
        if process.returncode:
            raise self._failure(errors.strip().partition("\n")[0].removeprefix("fatal: "))
        return output.strip()

    def _failure(self, cause: str) -> SettingsError:
        cause = printable(without_credentials(cause)).rstrip(".")
        return SettingsError(f"The source {self.location} cannot be fetched: {cause}.")
