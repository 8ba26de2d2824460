"""What a run left behind: the files that it made, and any that it had no business making."""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from skill_mcp_server.core.files import Stamp, stamp_of, walk
from skill_mcp_server.core.guard import Confined, confine
from skill_mcp_server.core.result import File

_MOST_ENTRIES = 20_000
_SET_ASIDE = ".blocked"


class Traces:
    def __init__(self, folders: Iterable[Path], protected: Iterable[Path], *, ignored: Iterable[Path]) -> None:
        self._ignored = set(map(str, ignored))
        self._folders = list(dict.fromkeys(folders))
        self._before = self._stamps()
        # A sandbox can make an existing file read-only, but not a name that is free or that a link holds.
        self._unguarded = {path: state for path in protected if (state := _state(path)) != os.fspath(path)}

    def files_made(self) -> tuple[File, ...]:
        after = self._stamps()
        return tuple(File(path, stamp[2]) for path, stamp in after.items() if self._before.get(path) != stamp)

    def set_aside_intruders(self) -> tuple[str, ...]:
        notes = []
        for path, before in self._unguarded.items():
            if _state(path) in (before, None):
                continue
            # Where a link in a folder's place brought it in, that link has to go.
            culprit = path.parent if path.parent.is_symlink() and before is None else path
            if folder := confine(culprit.parent, self._folders):
                with suppress(OSError):
                    name = f"{culprit.name}{_SET_ASIDE}-{os.urandom(3).hex()}"
                    Confined(folder.root, folder.path / culprit.name).rename(name)
                    notes.append(f"Code may not create {path}, which other programs obey. It was renamed to {name}.")
        return tuple(notes)

    def _stamps(self) -> dict[str, Stamp]:
        stamps = {}
        for folder in self._folders:
            for entry in islice(walk(folder, enter=lambda entry: entry.path not in self._ignored), _MOST_ENTRIES):
                with suppress(OSError):
                    if entry.is_file(follow_symlinks=False):
                        stamps[entry.path] = stamp_of(entry.stat(follow_symlinks=False))
        return stamps


def _state(path: Path) -> str | None:
    """Where the name leads, or None if it is free."""
    return os.path.realpath(path) if os.path.lexists(path) else None
