"""Says what happened in the writable folders while one run lasted.

Nobody can tell whether the run or the user made a file, so this only reports, and never moves or deletes one.
"""

import logging
import os
import stat
import time
from collections.abc import Hashable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.core import limits
from skill_mcp_server.core.text import count
from skill_mcp_server.execution.changes.folder_index import FolderIndex
from skill_mcp_server.execution.changes.indexes import Indexes
from skill_mcp_server.execution.context import RunContext
from skill_mcp_server.execution.own_repositories import OwnRepositories
from skill_mcp_server.permissions.obeyed_files import PROJECT_DEPTH, marks_a_project, obeyed_part
from skill_mcp_server.results.result import File

logger = logging.getLogger(__name__)

_MOST_NAMED = 10


class _Occupant(NamedTuple):
    """Says which file holds a guarded name."""

    inode: int
    target: str


class RunChanges:
    """Starts to record when it is made, and must be finished. Both may scan folders, so do them in a thread.

    `guarded` holds further names at which a new file is worth a warning, such as a source or a host's config.
    """

    def __init__(self, context: RunContext, indexes: Indexes, *, guarded: Iterable[Path]) -> None:
        self.started_at = time.time_ns()
        self.files: tuple[File, ...] = ()
        """The files that were made or changed, once this is finished."""
        self.notes: tuple[str, ...] = ()
        """What the user should be told about them."""
        self.relay_url = ""
        """The address that the run's installers may have written into them."""
        self._context = context
        self._occupants = {path: _occupant(path) for path in guarded}
        self._indexes: list[FolderIndex] = []
        self._marks: dict[str, int] = {}
        self._changed: dict[Path, set[str]] = {}
        with ExitStack() as stack:
            for folder in dict.fromkeys(context.writable_folders):
                index = stack.enter_context(indexes.using(folder))
                index.start_record(self)
                stack.callback(self._end_record, index)
                self._indexes.append(index)
                self._marks |= index.marks()
            self._recording = stack.pop_all()

    @property
    def protection_version(self) -> Hashable:
        """Returns a value that changes when a sandbox that started earlier may no longer protect all that it should."""
        return frozenset(self._occupants.items()), tuple(index.projects_version for index in self._indexes)

    def projects(self) -> list[Path]:
        """Returns the folders, not far below a writable one, in which git or a host keeps files."""
        projects = set()
        for index in self._indexes:
            for mark in index.marks():
                names = Path(mark).relative_to(index.root).parts[:-1]
                if 0 < len(names) <= PROJECT_DEPTH and not any(name.startswith(".") for name in names):
                    projects.add(index.root.joinpath(*names))
        return sorted(projects)

    def project_names(self) -> set[str]:
        """Returns the names of the projects' folders, much more quickly than `projects` would."""
        return {mark.rsplit(os.sep, 2)[-2] for mark in self._marks}

    def finish(self, *, is_long: bool = False) -> None:
        """A repository that appears during a long run, such as a server's, is more likely the user's than its own."""
        self._recording.close()
        files = {}
        obeyed = {path for path, before in self._occupants.items() if _has_appeared(path, before=before)}
        for root, paths in self._changed.items():
            for path in paths:
                try:
                    status = os.lstat(path)
                except OSError:
                    continue
                names = path.removeprefix(str(root)).split(os.sep)
                if stat.S_ISREG(status.st_mode) and ".git" not in names:
                    files[path] = File(path, status.st_size)
                if any(map(marks_a_project, names)) and (part := obeyed_part(Path(path), root=root)):
                    obeyed.add(part)

        if not is_long:
            self._remember_new_repositories(obeyed)
        notes = [self._warning(sorted(obeyed))] if obeyed else []
        notes += [_incomplete_note(index.root) for index in self._indexes if not index.is_complete]
        self.notes = tuple(notes)
        self.files = tuple(sorted(files.values(), key=lambda file: (file.path.count(os.sep), file.path)))

    def _end_record(self, index: FolderIndex) -> None:
        self._changed[index.root] = index.end_record(self)

    def _remember_new_repositories(self, obeyed: set[Path]) -> None:
        repositories = OwnRepositories(self._context)
        for path in obeyed:
            git = path.parent if path.name == "config" else path
            if git.name == ".git":
                repositories.add_if_new(git.parent, marks_before=self._marks)

    def _warning(self, paths: list[Path]) -> str:
        names = ", ".join(map(str, paths[:_MOST_NAMED]))
        if len(paths) > _MOST_NAMED:
            names += f" and {count(len(paths) - _MOST_NAMED, 'other')}"
        skill_id = self._context.skill.id
        for path in paths:
            logger.warning("%s, which other programs obey, appeared or changed during a run of %s.", path, skill_id)
        return (
            f"Files that other programs obey appeared or changed during the run: {names}. They were left as they are. "
            "Unless the user made them or asked for them, tell the user to look at them first."
        )


def _incomplete_note(folder: Path) -> str:
    return (
        f"The list of files made may be incomplete: {folder} has more than {limits.FOLLOWED_ENTRIES:,} entries, "
        "or folders that are nested too deeply, and the deepest were not looked at."
    )


def _occupant(path: Path) -> _Occupant | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return _Occupant(inode=status.st_ino, target=os.path.realpath(path))


def _has_appeared(path: Path, *, before: _Occupant | None) -> bool:
    """Says whether `path` is new, or leads elsewhere. Hosts replace their own files all the time, which is neither."""
    now = _occupant(path)
    return now is not None and (before is None or before.target != now.target)
