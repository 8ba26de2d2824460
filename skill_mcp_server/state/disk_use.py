"""Measures how much a remote caller's workspace holds, and clears away the uploads that broke off."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.core import limits
from skill_mcp_server.core.files import TEMPORARY_PREFIX
from skill_mcp_server.core.guard import Confined
from skill_mcp_server.core.paths import is_plain_folder

# An upload is written under such a name, which a server that is killed leaves behind. Version 0.1 used only a dot.
_UNFINISHED_UPLOAD = re.compile(rf"({re.escape(TEMPORARY_PREFIX)}|\.)[0-9a-f]{{16}}\.part")
_ABANDONED_SECONDS = 3600
_MANY_ENTRIES = 200
_TRUSTED_SECONDS = 30


class _Measurement(NamedTuple):
    total: int
    trusted_until: float


_measurements: dict[Path, _Measurement] = {}


def bytes_in(root: Path) -> int:
    """Returns the size of all files below `root`. For a large folder far from the limit, it may be a little old."""
    known = _measurements.get(root)
    if known and time.monotonic() < known.trusted_until:
        return known.total
    total, entries = _measure(root)
    if entries > _MANY_ENTRIES and total < limits.WORKSPACE_BYTES / 2:
        _measurements[root] = _Measurement(total, trusted_until=time.monotonic() + _TRUSTED_SECONDS)
    return total


def note_growth(root: Path, added: int) -> None:
    """Adds to the last measurement, which is no longer trusted once the folder may be half full."""
    known = _measurements.pop(root, None)
    if known and known.total + added < limits.WORKSPACE_BYTES / 2:
        _measurements[root] = known._replace(total=known.total + added)


def _measure(root: Path) -> tuple[int, int]:
    """Returns the bytes and the entries. `os.walk` would not do, because deep folders overflow its stack."""
    total = entries = 0
    waiting = [str(root)]
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as listing:
            for entry in listing:
                entries += 1
                if is_plain_folder(entry):
                    waiting.append(entry.path)
                else:
                    total += _size_after_sweeping(entry, root)
    return total, entries


def _size_after_sweeping(entry: os.DirEntry[str], root: Path) -> int:
    try:
        status = entry.stat(follow_symlinks=False)
        if _UNFINISHED_UPLOAD.fullmatch(entry.name) and time.time() - status.st_mtime > _ABANDONED_SECONDS:
            Confined(root, Path(entry.path)).delete()
            return 0
    except OSError:
        return 0
    return status.st_size
