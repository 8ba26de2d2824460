"""Adds to the cache, notes what is in use, and takes things out, in ways that are safe while servers share it."""

import os
import secrets
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from skill_mcp_server.core.paths import is_link_status

USE_MARK_SUFFIX = ".used"
SCRATCH_PREFIX = ".scratch-"
_MARK_EVERY_SECONDS = 60


def beside(entry: Path, suffix: str) -> Path:
    """Returns the path of a file that belongs to `entry`, and is deleted with it."""
    return entry.with_name(entry.name + suffix)


def mark_used(entry: Path) -> None:
    """Notes that `entry` is in use. The entry itself is not touched, because its own times tell of changes."""
    mark = beside(entry, USE_MARK_SUFFIX)
    with suppress(OSError):  # The cache may be full or read-only.
        if not mark.exists() or time.time() - mark.stat().st_mtime > _MARK_EVERY_SECONDS:
            mark.touch()


@contextmanager
def new_folder(target: Path) -> Iterator[Path]:
    """Yields an empty folder to fill, which then appears whole as `target`, unless another server was quicker."""
    scratch = _scratch_beside(target)
    scratch.mkdir(parents=True)
    try:
        yield scratch
        try:
            scratch.rename(target)
        except OSError:
            if not target.is_dir():
                raise
    finally:
        _delete_folder(scratch)


def discard(entry: Path) -> None:
    """Deletes a file or a folder, if it is there. A folder is renamed first, so that nobody finds half of it."""
    with suppress(FileNotFoundError):
        status = entry.lstat()
        if stat.S_ISDIR(status.st_mode) and not is_link_status(status):
            _delete_folder(entry.rename(_scratch_beside(entry)))
        else:
            entry.unlink()


def _scratch_beside(entry: Path) -> Path:
    return entry.with_name(SCRATCH_PREFIX + secrets.token_hex(8))


def _delete_folder(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if os.name == "nt" and folder.exists():
        # git's objects are read-only, and Windows deletes no such file.
        for parent, _folders, names in os.walk(folder):
            for name in names:
                with suppress(OSError):
                    os.chmod(os.path.join(parent, name), stat.S_IWRITE)
        shutil.rmtree(folder, ignore_errors=True)
