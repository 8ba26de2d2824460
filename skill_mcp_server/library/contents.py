"""Lists, hashes and copies the files that belong to one skill.

A file is known by its path from the skill's own folder, so the name of one that the skill shares starts with `../`.
"""

import hashlib
import os
import posixpath
import stat
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from skill_mcp_server.core import limits
from skill_mcp_server.core.files import TEMPORARY_PREFIX, is_tool_folder, sha256_of, walk
from skill_mcp_server.core.guard import Confined
from skill_mcp_server.core.paths import is_link, is_plain_folder
from skill_mcp_server.core.text import encodable
from skill_mcp_server.permissions.secret_files import is_secret_file

Files = dict[str, Confined]
Hashes = Mapping[str, str]


def is_tracked(name: str) -> bool:
    """Says whether a file or folder of this name is part of a skill. Secrets and what tools leave behind are not."""
    is_litter = name == ".DS_Store" or name.startswith(("._", TEMPORARY_PREFIX))
    return is_portable(name) and not (is_litter or is_tool_folder(name) or is_secret_file(name))


def is_portable(name: str) -> bool:
    """Says whether the name can stand in a lock, which has to work on every system."""
    return name == encodable(name) and ":" not in name and "\\" not in name


def files_in(top: Path, inner: str = ".") -> Files:
    """Returns the tracked files below `top`, where the skill's own folder is `top / inner`."""
    files = {}
    for entry in _entries_in(top):
        if _is_tracked_file(entry):
            files[name_from(top / inner, entry.path)] = Confined(top, Path(entry.path))
    return files


def untracked_in(top: Path, inner: str) -> dict[str, Path]:
    """Returns what else the user keeps below `top`, such as a link, a `.env` or a `node_modules`."""
    others = {}
    for entry in _entries_in(top):
        is_entered = is_plain_folder(entry) and is_tracked(entry.name)
        if not is_entered and not _is_tracked_file(entry) and entry.name != "__pycache__":
            others[name_from(top / inner, entry.path)] = Path(entry.path)
    return others


def name_from(folder: Path, path: str | Path) -> str:
    return os.path.relpath(path, folder).replace(os.sep, "/")


def placed(name: str, inner: str) -> str:
    """Returns the path of a skill's file from the top of what is kept with the skill."""
    return posixpath.normpath(posixpath.join(inner, name))


def hashes_of(files: Files) -> dict[str, str]:
    hashes = {}
    for name in sorted(files):
        with files[name].open() as file:
            hashes[name] = sha256_of(file)
    return hashes


def content_hash(hashes: Hashes) -> str:
    """Returns one hash for all the files and their names."""
    listing = "".join(f"{hashes[name]}  {name}\0" for name in sorted(hashes))
    return "sha256:" + hashlib.sha256(listing.encode(errors="surrogateescape")).hexdigest()


def differing(first: Hashes, second: Hashes) -> list[str]:
    """Returns the names of the files that only one side has, or whose contents differ."""
    return sorted(name for name in {*first, *second} if first.get(name) != second.get(name))


def copy_file(source: Confined, target: Path) -> None:
    """Makes `target`, which must not exist. Of the source's permissions it keeps only the right to execute."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with source.open() as original, open(target, "xb") as copy:
        copy.writelines(iter(partial(original.read, limits.MIB), b""))
        is_executable = os.fstat(original.fileno()).st_mode & stat.S_IXUSR
    target.chmod(0o755 if is_executable else 0o644)


def _entries_in(top: Path) -> Iterator[os.DirEntry[str]]:
    return walk(top, enter=lambda entry: is_tracked(entry.name))


def _is_tracked_file(entry: os.DirEntry[str]) -> bool:
    return is_tracked(entry.name) and not is_link(entry) and entry.is_file()
