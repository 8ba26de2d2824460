"""Compares paths as the file system does.

macOS and Windows take several spellings for one name. `real` gives an existing path its one true spelling, after which
`inside` can compare plain text. A name that does not exist yet has no true spelling, so whatever refuses a path asks
`may_be_inside`, which takes every spelling that any of those systems would.
"""

import os
import stat
import sys
import unicodedata
from functools import lru_cache
from pathlib import Path, PurePath

HAS_JUNCTIONS = sys.platform == "win32"
_JUNCTION_TAG = 0xA0000003  # IO_REPARSE_TAG_MOUNT_POINT, which `stat` has only on Windows.


def real(path: str | Path) -> Path:
    """Returns the absolute path that `path` leads to, without links, and spelled as it is stored."""
    resolved = os.path.realpath(path)
    if sys.platform == "win32":  # There `realpath` has corrected the spelling too.
        return Path(resolved)
    stored = os.sep
    for name in resolved.split(os.sep)[1:]:
        stored = os.path.join(stored, _stored_name(stored, name))
    return Path(stored)


def inside(path: str | Path, folder: str | Path) -> bool:
    """Says whether `path` is `folder` or lies below it. Both must be real paths."""
    path, folder = os.path.normcase(path), os.path.normcase(folder)
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def may_be_inside(path: str | Path, folder: str | Path) -> bool:
    """Says whether some file system would take `path` for `folder`, or for something below it."""
    path_names, folder_names = folded_names(path), folded_names(folder)
    return path_names[: len(folder_names)] == folder_names


def plain_name(name: str) -> str:
    """Returns the name that Windows opens for `name`: it drops a stream after a colon, and final dots and spaces."""
    return name.partition(":")[0].rstrip(". ")


def is_link(entry: os.DirEntry[str]) -> bool:
    """Says whether `entry` is a symbolic link or a Windows junction, which otherwise passes for a plain folder."""
    if entry.is_symlink():
        return True
    return HAS_JUNCTIONS and is_link_status(entry.stat(follow_symlinks=False))


def is_link_status(status: os.stat_result) -> bool:
    return stat.S_ISLNK(status.st_mode) or getattr(status, "st_reparse_tag", 0) == _JUNCTION_TAG


def is_plain_folder(entry: os.DirEntry[str]) -> bool:
    return entry.is_dir(follow_symlinks=False) and not is_link(entry)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).casefold())


def folded_names(path: str | Path) -> list[str]:
    """Returns the parts of `path`, in the form in which all spellings of a name are equal."""
    return [_folded(plain_name(name)) for name in PurePath(path).parts]


def _stored_name(folder: str, name: str) -> str:
    # Where another spelling finds nothing, either the name is free or the file system tells spellings apart.
    other_spelling = name.swapcase() if name.isascii() else name
    if not name or not os.path.lexists(os.path.join(folder, other_spelling)):
        return name
    try:
        status = os.stat(folder)
        spellings = _spellings_in(folder, (status.st_ino, status.st_mtime_ns)).get(_folded(name), [])
    except OSError:
        return name
    if name in spellings or not spellings or not os.path.lexists(os.path.join(folder, name)):
        return name
    return spellings[0]


@lru_cache(maxsize=256)
def _spellings_in(folder: str, version: tuple[int, int]) -> dict[str, list[str]]:
    """Returns the names in `folder` by their folded form. `version` keeps the cache current."""
    spellings: dict[str, list[str]] = {}
    for name in os.listdir(folder):
        spellings.setdefault(_folded(name), []).append(name)
    return spellings
