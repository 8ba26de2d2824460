"""What a run left behind: the files that it made, and any that it had no business making."""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from skill_mcp_server.core.files import Stamp, changed_at, stamp_of, walk
from skill_mcp_server.core.guard import Confined, confine
from skill_mcp_server.results.result import File

_MOST_ENTRIES = 20_000
_SET_ASIDE = ".blocked"


class FileChanges:
    def __init__(self, folders: Iterable[Path], protected: Iterable[Path], *, ignored: Iterable[Path]) -> None:
        self._ignored = set(map(str, ignored))
        self._folders = list(dict.fromkeys(folders))
        self._before = self._stamps()
        self._states = {path: _state(path) for path in protected}

    @property
    def guarded(self) -> frozenset[tuple[Path, object]]:
        """Which file each protected name held. A mount is lost when its file is replaced from outside."""
        return frozenset(self._states.items())

    def files_made(self) -> tuple[File, ...]:
        after = self._stamps()
        return tuple(File(path, stamp[2]) for path, stamp in after.items() if self._before.get(path) != stamp)

    def set_aside_intruders(self) -> tuple[str, ...]:
        """A sandbox can make an existing file read-only, but not a name that is free or that a link holds."""
        notes = []
        for path, before in self._states.items():
            if isinstance(before, int) or _state(path) in (before, None):
                continue
            # Where a link in a folder's place brought it in, that link has to go.
            culprit = path.parent if path.parent.is_symlink() and before is None else path
            name = f"{culprit.name}{_SET_ASIDE}-{os.urandom(3).hex()}"
            outcome = f"It was renamed to {name}." if self._rename(culprit, name) else "Tell the user to delete it."
            notes.append(f"Code may not create {path}, which other programs obey. {outcome}")
        return tuple(notes)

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


def private_files_since(nanoseconds: int, *folders: Path) -> list[str]:
    """What a run wrote where the user does not look, less what programs keep in dot folders."""
    found = []
    for folder in folders:
        for entry in islice(walk(folder, enter=lambda entry: not entry.name.startswith(".")), _MOST_ENTRIES // 10):
            with suppress(OSError):
                is_document = "." in entry.name.lstrip(".") and entry.is_file(follow_symlinks=False)
                found += [entry.path] if is_document and changed_at(entry.stat()) >= nanoseconds else []
    return found


def _state(path: Path) -> int | str | None:
    """The inode of a real file, where a link leads, or None if the name is free."""
    try:
        inode = os.lstat(path).st_ino
    except OSError:
        return None
    target = os.path.realpath(path)
    return inode if target == os.fspath(path) else target
