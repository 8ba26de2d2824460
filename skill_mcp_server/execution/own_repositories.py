"""Remembers the repositories that appeared in a workspace during a run.

Code made them, so protecting them would guard nothing, and would keep the next run from configuring or deleting them.
"""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from skill_mcp_server.core.files import changed_at
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.paths import inside
from skill_mcp_server.execution.context import RunContext

# Some file systems keep times only to two seconds.
_CLOCK_SLACK_NANOSECONDS = 2_000_000_000


class OwnRepositories:
    """Keeps an empty file for each, beside the skills' private folders, where no code can write."""

    def __init__(self, context: RunContext) -> None:
        self._workspace = context.workspace
        self._folder = context.private_folder.parent / "repositories"

    def add_if_newer(self, repository: Path, *, than: int) -> None:
        """Remembers `repository`, unless it is from before the time `than`, and so was only moved or edited."""
        status = _first_file_status(repository)
        if status and changed_at(status) >= than - _CLOCK_SLACK_NANOSECONDS:
            with suppress(OSError):  # It then stays protected.
                self._folder.mkdir(parents=True, exist_ok=True)
                (self._folder / _key(status)).touch()

    def has(self, folder: Path) -> bool:
        if not self._keys or not inside(folder, self._workspace):
            return False
        status = _first_file_status(folder)
        return status is not None and _key(status) in self._keys

    @cached_property
    def _keys(self) -> set[str]:
        try:
            return set(os.listdir(self._folder))
        except OSError:
            return set()


def _first_file_status(repository: Path) -> os.stat_result | None:
    """Returns the status of a file that git writes once, when it makes a repository or a worktree."""
    git = repository / ".git"
    try:
        return os.lstat(git / "description" if git.is_dir() else git)
    except OSError:
        return None


def _key(status: os.stat_result) -> str:
    """Code cannot set a change time, so it cannot give a repository of the user's this key."""
    return digest(str(status.st_ino), str(status.st_ctime_ns))
