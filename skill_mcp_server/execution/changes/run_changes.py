"""Finds what a run left behind: the files that it made, and any that it had no right to make."""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.core.files import Stamp, changed_at, stamp_of, walk
from skill_mcp_server.core.guard import Confined, confine
from skill_mcp_server.execution.context import RunContext
from skill_mcp_server.results.result import File

_MOST_ENTRIES = 20_000
_MOST_PRIVATE_ENTRIES = 2000
_MOST_PRIVATE_FILES_NAMED = 5


class _Occupant(NamedTuple):
    """Says what holds a protected name. Both fields are None if the name is free."""

    inode: int | None = None
    """Set for a real file."""
    link_target: str | None = None


_FREE = _Occupant()


class FileChanges:
    """Notes the state of the writable folders before a run, to compare with afterwards."""

    def __init__(self, folders: Iterable[Path], *, protected: Iterable[Path], ignored: Iterable[Path]) -> None:
        self._ignored = {str(path) for path in ignored}
        self._folders = list(dict.fromkeys(folders))
        self._before = self._stamps()
        self._occupants = {path: _occupant(path) for path in protected}

    @property
    def protected_files(self) -> frozenset[tuple[Path, object]]:
        """Returns which file each protected name held. A mount is lost when its file is replaced from outside."""
        return frozenset(self._occupants.items())

    def files_made(self) -> tuple[File, ...]:
        made = []
        for path, stamp in self._stamps().items():
            if self._before.get(path) != stamp:
                _, _, size = stamp
                made.append(File(path, size))
        return tuple(made)

    def set_aside_protected_files(self) -> list[str]:
        """Renames each protected file that has appeared, and returns a note about each.

        A sandbox can make an existing file read-only, but not a name that is free or that a link holds.
        """
        notes = []
        for path, before in self._occupants.items():
            if before.inode is not None or _occupant(path) in (before, _FREE):
                continue
            # Where a link in a folder's place brought it in, that link has to go.
            culprit = path.parent if before == _FREE and path.parent.is_symlink() else path
            name = f"{culprit.name}.blocked-{os.urandom(3).hex()}"
            outcome = f"It was renamed to {name}." if self._rename(culprit, name) else "Tell the user to delete it."
            notes.append(f"Code may not create {path}, which other programs obey. {outcome}")
        return notes

    def _rename(self, path: Path, name: str) -> bool:
        if folder := confine(path.parent, self._folders):
            with suppress(OSError):
                Confined(folder.root, folder.path / path.name).rename(name)
                return True
        return False

    def _stamps(self) -> dict[str, Stamp]:
        stamps = {}
        for folder in self._folders:
            for entry in islice(walk(folder, enter=lambda entry: entry.path not in self._ignored), _MOST_ENTRIES):
                with suppress(OSError):
                    if entry.is_file(follow_symlinks=False):
                        stamps[entry.path] = stamp_of(entry.stat(follow_symlinks=False))
        return stamps


def private_files_note(context: RunContext, since_nanoseconds: int) -> str | None:
    """Names the documents that a run wrote where the user does not look. Programs' dot folders do not count."""
    found = []
    for folder in (context.home, context.tmp):
        for entry in islice(walk(folder, enter=lambda entry: not entry.name.startswith(".")), _MOST_PRIVATE_ENTRIES):
            with suppress(OSError):
                is_document = "." in entry.name.lstrip(".") and entry.is_file(follow_symlinks=False)
                if is_document and changed_at(entry.stat()) >= since_nanoseconds:
                    found.append(entry.path)
    if not found:
        return None
    names = ", ".join(found[:_MOST_PRIVATE_FILES_NAMED])
    return f"It wrote to its private HOME or temporary folder: {names}. A file for the user belongs in the workspace."


def _occupant(path: Path) -> _Occupant:
    try:
        inode = os.lstat(path).st_ino
    except OSError:
        return _FREE
    target = os.path.realpath(path)
    if target == os.fspath(path):
        return _Occupant(inode=inode)
    return _Occupant(link_target=target)
