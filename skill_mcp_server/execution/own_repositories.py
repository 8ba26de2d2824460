"""Remembers the repositories that appeared in a workspace during a run.

Code made them, so protecting them would guard nothing, and would keep the next run from configuring or deleting them.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.core.paths import inside, is_link_status
from skill_mcp_server.execution.context import RunContext


class _Record(NamedTuple):
    """Identifies one repository. Its fields, joined by dots, are the name of an empty file."""

    inode: str
    """That of `.git`."""
    made_at: str
    """When git wrote `.git/description`, which tells the repository from a later one with the same inode."""
    extent: str
    """It is "folder" if all that is around `.git` is the code's too, and otherwise "git"."""


class OwnRepositories:
    """Keeps its records beside the skills' private folders, where no code can write."""

    def __init__(self, context: RunContext) -> None:
        self._workspace = context.workspace
        self._folder = context.private_folder.parent / "repositories"

    def add_if_new(self, repository: Path, *, marks_before: Mapping[str, int]) -> None:
        """Remembers `repository`, unless it was only moved or edited.

        `marks_before` has the inode of each `.git`, `.claude` and the like from before the run.
        """
        identity = self._identity(repository)
        if identity is None:
            return
        inode, made_at = identity
        own_inodes = {record.inode for record in self._records}
        # Deleting a repository and cloning it again often gives the same inode.
        if int(inode) in marks_before.values() and inode not in own_inodes:
            return

        replaced = str(marks_before.get(str(repository / ".git")))
        replaces_own_folder = any(record.inode == replaced and record.extent == "folder" for record in self._records)
        held_no_project = not any(inside(mark, repository) for mark in marks_before)
        is_all_new = repository != self._workspace and (held_no_project or replaces_own_folder)
        record = _Record(inode, made_at, extent="folder" if is_all_new else "git")
        with suppress(OSError):  # It then stays protected.
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / ".".join(record)).touch()

    def has_git_of(self, folder: Path) -> bool:
        """Says whether code made the `.git` in `folder`."""
        return self._has(folder, "git") or self._has(folder, "folder")

    def has_all_of(self, project: Path) -> bool:
        """Says whether `project` came with the nearest repository that holds it, and code made that."""
        if self._records:
            for folder in (project, *project.parents):
                if os.path.lexists(folder / ".git"):
                    return self._has(folder, "folder")
        return False

    def _has(self, folder: Path, extent: str) -> bool:
        identity = self._identity(folder) if self._records else None
        return identity is not None and _Record(*identity, extent) in self._records

    def _identity(self, repository: Path) -> tuple[str, str] | None:
        git = repository / ".git"
        if not inside(git, self._workspace):
            return None
        try:
            status = os.lstat(git)
        except OSError:
            return None
        if is_link_status(status):
            return None
        made_at = ""  # A worktree has no description, nor has a repository that was made without a template.
        with suppress(OSError):
            made_at = str(os.lstat(git / "description").st_ctime_ns)
        return str(status.st_ino), made_at

    @cached_property
    def _records(self) -> set[_Record]:
        try:
            names = [name.split(".") for name in os.listdir(self._folder)]
        except OSError:
            return set()
        return {_Record(*fields) for fields in names if len(fields) == len(_Record._fields)}
