"""Runs git on the bare repository that a git source is fetched into. It never prompts, and never stores the URL."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from skill_mcp_server.core.programs import find_program

_GIT_SECONDS = 300
_SERVED_REF = "refs/served"
_COMMIT_ID = re.compile(r"[0-9a-f]{7,40}")
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-auto-gc", "--no-write-fetch-head")
_NEVER_PROMPT = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
}
# On Windows git would refuse long paths, and would give scripts line ends that break them.
_FILES_AS_COMMITTED = ("-c", "core.longpaths=true", "-c", "core.autocrlf=false", "-c", "core.eol=lf")
# These are set when the server is started from a git hook, and would point git at that repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")


class GitError(Exception):
    """A git command failed. Its `cause` may be in git's own words, and so may hold credentials."""

    def __init__(self, cause: str) -> None:
        super().__init__()
        self.cause = cause


class GitRepository:
    """Fetches commits from `url` into the bare repository at `path`. Its user must hold a lock on that."""

    def __init__(self, path: Path, *, url: str) -> None:
        self._path = path
        self._url = url

    def fetch(self, ref: str) -> str:
        """Fetches a branch, a tag or a commit, and returns the full id of its commit."""
        # Under our own lock, git's can only be left over from a process that was killed.
        for leftover in self._path.glob("*.lock"):
            leftover.unlink()
        self._git("init", "--quiet", "--bare", "--template=")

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

    def check_out(self, commit: str, target: Path) -> None:
        """Writes the files of a commit to the new folder `target`, which appears whole."""
        target.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            tree = Path(scratch, "tree")
            tree.mkdir()
            self._git(f"--work-tree={tree}", "read-tree", "--reset", "-u", commit, index_file=Path(scratch, "index"))
            tree.rename(target)

    def _fetch_everything(self) -> None:
        options = ["--update-head-ok"]
        if (self._path / "shallow").exists():
            options.append("--unshallow")
        refspecs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", f"+HEAD:{_SERVED_REF}"]
        self._git(*_FETCH, *options, "origin", *refspecs)

    def _git(self, *arguments: str, index_file: Path | None = None) -> str:
        """Runs a git command, and returns its output."""
        environment = self._environment()
        if index_file:
            environment["GIT_INDEX_FILE"] = str(index_file)
        git = find_program("git")
        if not git:
            raise GitError("git is not installed")

        with subprocess.Popen(
            [git, *_FILES_AS_COMMITTED, *arguments],
            env=environment,
            cwd=self._path.parent,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,  # With no terminal, ssh cannot ask either.
        ) as process:
            try:
                output, errors = process.communicate(timeout=_GIT_SECONDS)
            except subprocess.TimeoutExpired:
                _kill_with_children(process)
                raise GitError(f"git did not finish in {_GIT_SECONDS} s") from None
            except BaseException:
                _kill_with_children(process)
                raise
        if process.returncode != 0:
            first_line, _, _rest = errors.strip().partition("\n")
            raise GitError(first_line.removeprefix("fatal: "))
        return output.strip()

    def _environment(self) -> dict[str, str]:
        environment = dict(os.environ)
        for name in _REPOSITORY_VARIABLES:
            environment.pop(name, None)
        environment["GIT_DIR"] = str(self._path)
        environment["LC_ALL"] = "C"
        environment.update(_NEVER_PROMPT)

        # As a variable, the URL is neither written to the repository nor shown in the process list.
        index = int(environment.get("GIT_CONFIG_COUNT") or 0)
        environment[f"GIT_CONFIG_KEY_{index}"] = "remote.origin.url"
        environment[f"GIT_CONFIG_VALUE_{index}"] = self._url
        environment["GIT_CONFIG_COUNT"] = str(index + 1)
        return environment


def _kill_with_children(process: subprocess.Popen[str]) -> None:
    if sys.platform != "win32":
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()
