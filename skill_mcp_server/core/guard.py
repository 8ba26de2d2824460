"""Guards every path that comes from a caller or a skill: this is the only way in which one is opened.

`confine` decides. Opening then walks the decided path one folder at a time without following links, so a script
that swaps a folder for a link between the two steps gains nothing.
"""

import os
import re
import secrets
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import READ_FLAGS, TEMPORARY_PREFIX
from skill_mcp_server.core.paths import inside, plain_name, real
from skill_mcp_server.core.text import quote

if sys.platform == "win32":
    import _winapi

_NO_FOLLOW = getattr(os, "O_NOFOLLOW", 0)
_FOLDER_FLAGS = os.O_RDONLY | getattr(os, "O_DIRECTORY", 0)
_CREATE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
_WINDOWS_DEVICE = re.compile(r"CON|PRN|AUX|NUL|COM\d|LPT\d|CONIN\$|CONOUT\$", re.IGNORECASE)
# Windows lacks these, and has no sandbox whose links would need guarding against.
_HAS_FOLDER_DESCRIPTORS = os.open in os.supports_dir_fd


def confine(path: str | Path, roots: Iterable[Path]) -> "Confined | None":
    """Returns where `path` really leads, if that is inside one of `roots`."""
    try:
        target = real(path)
    except ValueError:  # It holds a NUL, or cannot be encoded.
        return None
    if sys.platform == "win32":
        _refuse_odd_names(target)
    for root in roots:
        if inside(target, root):
            return Confined(root, target)
    return None


def _refuse_odd_names(path: Path) -> None:
    """Windows would open another file than the one that was checked, or a device."""
    for name in path.parts[1:]:
        if name != plain_name(name) or _WINDOWS_DEVICE.fullmatch(name):
            raise Error(
                f"Windows has no file named {quote(name)}: a name cannot hold a colon, end in a dot or a space, "
                "or be that of a device. Choose another."
            )


def _status_of_file(name: str, folder: int | None) -> os.stat_result | None:
    try:
        status = os.stat(name, dir_fd=folder, follow_symlinks=False)
    except FileNotFoundError:
        return None
    return status if stat.S_ISREG(status.st_mode) else None


def _copy_permissions(original: os.stat_result, *, to: int) -> None:
    if sys.platform != "win32":
        with suppress(PermissionError):  # Only root can give a file to another user.
            os.fchown(to, original.st_uid, original.st_gid)
        with suppress(PermissionError):  # Some file systems have no modes.
            os.fchmod(to, original.st_mode & 0o777)


@dataclass(frozen=True)
class Confined:
    """Is a real path that is known to lie inside `root`, and the safe ways to open it."""

    root: Path
    path: Path

    def open(self) -> BinaryIO:
        with self._parent() as (folder, name):
            if not stat.S_ISREG(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
                raise Error(f"{self.path} is not a regular file, so it is not opened.")
            return open(os.open(name, READ_FLAGS | _NO_FOLLOW, dir_fd=folder), "rb")

    def entries(self) -> list[tuple[str, os.stat_result]]:
        with self._descend(self.path) as folder, os.scandir(self.path if folder is None else folder) as listing:
            found = []
            for entry in listing:
                with suppress(FileNotFoundError):
                    found.append((entry.name, entry.stat(follow_symlinks=False)))
        return sorted(found, key=lambda item: item[0])

    def write(self, data: bytes, *, mode: int = 0o666) -> None:
        with self.writing(mode=mode) as file:
            file.write(data)

    @contextmanager
    def writing(self, *, mode: int = 0o666) -> Iterator[BinaryIO]:
        """Replaces the file atomically, and makes the folders above it. `mode` is for a new file only."""
        with self._parent(create=True) as (folder, name):
            existing = _status_of_file(name, folder)
            temporary = os.path.join(os.path.dirname(name), f"{TEMPORARY_PREFIX}{secrets.token_hex(8)}.part")
            descriptor = os.open(temporary, _CREATE_FLAGS, 0o600 if existing else mode, dir_fd=folder)
            try:
                with open(descriptor, "wb") as file:
                    yield file
                    if existing:
                        _copy_permissions(existing, to=descriptor)
                os.replace(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
            except BaseException:
                os.unlink(temporary, dir_fd=folder)
                raise

    def delete(self) -> None:
        with self._parent() as (folder, name):
            os.unlink(name, dir_fd=folder)

    def link_to(self, target: Path) -> None:
        with self._parent(create=True) as (folder, name):
            if sys.platform == "win32" and target.is_dir():
                _winapi.CreateJunction(str(target), name)  # A symbolic link would need a privilege.
            else:
                os.symlink(target, name, dir_fd=folder)

    def rename(self, new_name: str) -> None:
        with self._parent() as (folder, name):
            if folder is not None:
                mode = os.fstat(folder).st_mode
                if not mode & stat.S_IWUSR:  # Code may have locked the folder to keep the file in place.
                    os.chmod(folder, mode | stat.S_IRWXU)
            os.replace(name, os.path.join(os.path.dirname(name), new_name), src_dir_fd=folder, dst_dir_fd=folder)

    @contextmanager
    def _parent(self, *, create: bool = False) -> Iterator[tuple[int | None, str]]:
        """Yields the folder above as a descriptor, and the name to use with it."""
        with self._descend(self.path.parent, create=create) as folder:
            yield folder, str(self.path) if folder is None else self.path.name

    @contextmanager
    def _descend(self, target: Path, *, create: bool = False) -> Iterator[int | None]:
        if not _HAS_FOLDER_DESCRIPTORS:
            if create:
                target.mkdir(parents=True, exist_ok=True)
            yield None
            return
        # A root may be a single file, and is trusted up to and including its own name.
        start = self.root if inside(target, self.root) else target
        folder = os.open(start, _FOLDER_FLAGS)
        try:
            for name in target.relative_to(start).parts:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=folder)
                above = folder
                folder = os.open(name, _FOLDER_FLAGS | _NO_FOLLOW, dir_fd=above)
                os.close(above)
            yield folder
        finally:
            os.close(folder)
