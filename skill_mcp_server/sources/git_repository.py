"""Runs git on the bare repository that a git source is fetched into. It never prompts, and never stores the URL."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from skill_mcp_server.core import limits
from skill_mcp_server.core.cache import discard
from skill_mcp_server.core.full_disk import tells_of_full_disk
from skill_mcp_server.core.programs import find_program

_GIT_SECONDS = 300
_SERVED_REF = "refs/served"
_COMMIT_ID = re.compile(r"[0-9a-f]{7,40}")
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-auto-gc", "--no-write-fetch-head", "--no-recurse-submodules")
_NEVER_PROMPT = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
}
_SETTINGS = {
    "core.longpaths": "true",
    # Each fetch adds one pack, and after a few of them `gc --auto` drops what only earlier commits needed.
    "fetch.unpackLimit": "1",
    "gc.autoPackLimit": "8",
    "gc.autoDetach": "false",
}
# A few small trees that hold each other can stand for more files than any memory holds.
_LONGEST_LISTING_BYTES = 128 * limits.MIB
# These are set when the server is started from a git hook, and would point git at that repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")


class GitError(Exception):
    """A git command failed. Its `cause` may be in git's own words, and so may hold credentials."""

    def __init__(self, cause: str) -> None:
        super().__init__()
        self.cause = cause


class GitTimeoutError(GitError):
    """A git command took too long, and was stopped."""


class TreeEntry(NamedTuple):
    """Describes a file, a link or a submodule in a commit."""

    path: str
    mode: int
    object_id: str
    size: int


class GitRepository:
    """Fetches commits from `url` into the bare repository at `path`. Its user must hold a lock on that."""

    def __init__(self, path: Path, *, url: str, proxy: str | None = None) -> None:
        self._path = path
        self._proxy = proxy
        self._url = url

    def fetch(self, ref: str) -> str:
        """Fetches a branch, a tag or a commit, and returns the full id of its commit."""
        # Under our own lock, these can only be left over from a process that was killed.
        for pattern in ("*.lock", "refs/**/*.lock", "objects/pack/tmp_*"):
            for leftover in self._path.glob(pattern):
                discard(leftover)
        if not (self._path / "HEAD").exists():
            self._create("sha1")
        try:
            return self._fetch(ref)
        except GitError as error:
            if "mismatched algorithms" not in error.cause:
                raise
        self._create("sha256")
        return self._fetch(ref)

    def entries(self, commit: str) -> list[TreeEntry]:
        with self._running("ls-tree", "-r", "-l", "-z", commit) as output:
            listing = output.read(_LONGEST_LISTING_BYTES + 1)
            if len(listing) > _LONGEST_LISTING_BYTES:
                raise GitError(f"the list of its files is over the limit of {limits.size(_LONGEST_LISTING_BYTES)}")
        entries = []
        for line in listing.decode(errors="surrogateescape").split("\0")[:-1]:
            details, _, path = line.partition("\t")
            mode, _kind, object_id, size = details.split()
            # A submodule has no size.
            entries.append(TreeEntry(path, int(mode, 8), object_id, size=int(size) if size.isdigit() else 0))
        return entries

    @contextmanager
    def contents(self, entries: list[TreeEntry]) -> Iterator["Contents"]:
        """Yields a reader of the entries' bytes as they were committed: no attribute or filter changes them."""
        requests = "".join(f"{entry.object_id}\n" for entry in entries)
        with self._running("cat-file", "--batch", "--buffer", stdin=requests.encode()) as output:
            yield Contents(output)

    def has_lfs(self) -> bool:
        try:
            self._git("lfs", "version")
        except GitError:
            return False
        return True

    @contextmanager
    def lfs_file(self, pointer: str) -> Iterator[IO[bytes]]:
        """Yields the bytes that a Git LFS pointer stands for, which git-lfs downloads if need be."""
        with self._running("lfs", "smudge", stdin=pointer.encode()) as output:
            yield output

    def drop_old_objects(self, *, lfs_pointers: list[str]) -> None:
        """Deletes what only earlier commits needed. `lfs_pointers` are those that are still of use."""
        with suppress(GitError):
            self._git("gc", "--auto", "--quiet", "--prune=now")
        wanted = "".join(lfs_pointers)
        for stored in self._path.glob("lfs/objects/*/*/*"):
            if stored.name not in wanted:
                discard(stored)

    def _create(self, object_format: str) -> None:
        discard(self._path)
        self._git("init", "--quiet", "--bare", "--template=", f"--object-format={object_format}")

    def _fetch(self, ref: str) -> str:
        revision = _SERVED_REF
        try:
            self._git(*_FETCH, "--depth=1", "origin", f"+{ref}:{_SERVED_REF}")
        except GitError as error:
            # Only a full fetch finds an abbreviated commit, or works with a plain file server.
            is_plain_file_server = "dumb http" in error.cause
            if not _COMMIT_ID.fullmatch(ref) and not is_plain_file_server:
                raise
            self._fetch_everything()
            if ref != "HEAD":
                revision = ref
        return self._git("rev-parse", "--verify", f"{revision}^{{commit}}")

    def _fetch_everything(self) -> None:
        options = ["--update-head-ok"]
        if (self._path / "shallow").exists():
            options.append("--unshallow")
        refspecs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", f"+HEAD:{_SERVED_REF}"]
        self._git(*_FETCH, *options, "origin", *refspecs)

    def _git(self, *arguments: str) -> str:
        """Runs a git command, and returns its output."""
        with self._running(*arguments) as output:
            return output.read().decode(errors="replace").strip()

    @contextmanager
    def _running(self, *arguments: str, stdin: bytes = b"") -> Iterator[IO[bytes]]:
        """Runs a git command, and yields its output to be read to the end. Raises `GitError` if it fails."""
        git = find_program("git")
        if not git:
            raise GitError("git is not installed")
        with tempfile.TemporaryFile(dir=self._path.parent) as input_file:
            input_file.write(stdin)
            input_file.seek(0)
            process = subprocess.Popen(
                [git, *arguments],
                env=self._environment(),
                cwd=self._path.parent,
                stdin=input_file,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,  # In a file, the message that the disk is full would be lost.
                start_new_session=True,  # With no terminal, ssh cannot ask either.
            )
        with process, _supervised(process):
            assert process.stdout
            yield process.stdout

    def _environment(self) -> dict[str, str]:
        environment = dict(os.environ)
        for name in _REPOSITORY_VARIABLES:
            environment.pop(name, None)
        environment["GIT_DIR"] = str(self._path)
        environment["LC_ALL"] = "C"
        environment.update(_NEVER_PROMPT)

        # As a variable, the URL is neither written to the repository nor shown in the process list.
        index = int(environment.get("GIT_CONFIG_COUNT") or 0)
        settings = _SETTINGS | {"remote.origin.url": self._url}
        if self._proxy:
            settings |= {"remote.origin.proxy": self._proxy, "http.proxy": self._proxy}  # git-lfs reads the second.
            environment |= {"NO_PROXY": "", "no_proxy": ""}
        for key, value in settings.items():
            environment[f"GIT_CONFIG_KEY_{index}"] = key
            environment[f"GIT_CONFIG_VALUE_{index}"] = value
            index += 1
        environment["GIT_CONFIG_COUNT"] = str(index)
        return environment


class Contents:
    """Reads the output of `git cat-file --batch`: for each object a line, its bytes, and a line end."""

    def __init__(self, output: IO[bytes]) -> None:
        self._output = output

    def next_chunks(self, entry: TreeEntry) -> Iterator[bytes]:
        """Yields the bytes of `entry`. Entries must be read in the order in which they were asked for, and whole."""
        damaged = GitError(f"the object {entry.object_id} cannot be read")
        if self._output.readline() != f"{entry.object_id} blob {entry.size}\n".encode():
            raise damaged
        remaining = entry.size
        while remaining:
            chunk = self._output.read(min(remaining, limits.MIB))
            if not chunk:
                raise damaged
            remaining -= len(chunk)
            yield chunk
        self._output.readline()


@contextmanager
def _supervised(process: subprocess.Popen[bytes]) -> Iterator[None]:
    """Stops git if it takes too long or the block fails, and raises its own failure as a `GitError`."""
    errors: list[bytes] = []
    timed_out = threading.Event()

    def give_up() -> None:
        timed_out.set()
        _kill_with_children(process)

    timer = threading.Timer(_GIT_SECONDS, give_up)
    error_reader = threading.Thread(target=errors.extend, args=(process.stderr,))
    for thread in (timer, error_reader):
        thread.daemon = True
        thread.start()
    try:
        yield
        error_reader.join()
        process.wait()
    except BaseException:
        _kill_with_children(process)
        error_reader.join()
        if not timed_out.is_set():
            raise
    finally:
        timer.cancel()
    if timed_out.is_set():
        raise GitTimeoutError(f"git did not finish in {_GIT_SECONDS} s")
    if process.returncode != 0:
        raise GitError(_cause(b"".join(errors).decode(errors="replace")))


def _cause(errors: str) -> str:
    """Returns git's first line, or the one that says that the disk is full."""
    lines = errors.strip().splitlines() or ["git failed"]
    line = next(filter(tells_of_full_disk, lines), lines[0])
    return line.removeprefix("fatal: ")


def _kill_with_children(process: subprocess.Popen[bytes]) -> None:
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):  # It has ended already.
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
