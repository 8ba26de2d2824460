"""Reads and writes the server's own files. Paths that a caller or a skill supplies go through `guard`."""

import hashlib
import os
import stat
import tempfile
from collections.abc import Callable, Iterator
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO, cast

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error, FormatError, reason
from skill_mcp_server.core.paths import is_plain_folder

# Without O_NONBLOCK, opening a named pipe waits for a writer.
READ_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)

TEMPORARY_PREFIX = ".skill-mcp-server-"
"""Starts the name of each file that the server puts into a user's folder for a moment."""

_TOOL_FOLDERS = frozenset(
    {".git", ".hg", ".svn", "node_modules", "__pycache__", "__MACOSX", "site-packages", ".venv", ".tox"}
    | {".mypy_cache", ".pytest_cache", ".ruff_cache"}
)

Stamp = tuple[int, int, int]
"""A file's modification time, change time and size."""


def is_tool_folder(name: str) -> bool:
    """Says whether a folder is kept by a tool, so that it holds neither skills nor anyone's work."""
    return name in _TOOL_FOLDERS


def stamp_of(status: os.stat_result) -> Stamp:
    """Returns a value that changes whenever the file does, even by a copy that keeps the modification time."""
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size


def changed_at(status: os.stat_result) -> int:
    """Returns when a file last changed, in nanoseconds. On Windows `st_ctime` is when it was created."""
    return max(status.st_mtime_ns, status.st_ctime_ns)


def stamp(path: str | Path) -> Stamp | None:
    try:
        return stamp_of(os.stat(path))
    except OSError:
        return None


def inode_of(path: str | Path) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None


def open_regular(path: str | Path) -> BinaryIO:
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise FormatError("This is not a regular file.", fix="Replace it with one.", path=str(path))
    return open(os.open(path, READ_FLAGS), "rb")


def read_limited(path: str | Path, limit: int = limits.MAIN_FILE_BYTES) -> bytes:
    with open_regular(path) as file:
        size = os.fstat(file.fileno()).st_size
        if size > limit:
            raise FormatError(
                f"The file has {limits.size(size)}, over the limit of {limits.size(limit)}.",
                fix="Move the bulk of it into separate files.",
                path=str(path),
            )
        return file.read(size)


def chunks_of(file: BinaryIO, size: int) -> Iterator[bytes]:
    """Yields the first `size` bytes of a file that may still be growing, and closes it."""
    with file:
        while size and (chunk := file.read(min(size, limits.MIB))):
            size -= len(chunk)
            yield chunk


def sha256_of(file: BinaryIO) -> str:
    return hashlib.file_digest(cast(BufferedReader, file), "sha256").hexdigest()


def refuse_if_read_only(path: Path) -> None:
    """Raises an error if the user has made the file read-only. Replacing it would work all the same, even for root."""
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        return
    if not mode & stat.S_IWUSR or not os.access(path, os.W_OK):
        raise Error(f"{path} is read-only, and was not changed. Only the user can make it writable.")


def own_folder(path: Path, flag: str, *, mode: int = 0o777) -> Path:
    """Makes a folder of the server's. `flag` is the setting that moves it."""
    try:
        path.mkdir(mode=mode, parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"The folder {path} cannot be made: {reason(error)}. Choose another {flag}.") from None
    return path


def write_atomically(path: Path, data: bytes, *, mode: int | None = None, durable: bool = True) -> None:
    """Writes a file so that readers see the old one or the new one, and never a part.

    A `durable` file also outlasts a power cut. Without a `mode`, only the user can read it.
    """
    path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(descriptor)
        if mode is not None:
            os.chmod(temporary, mode)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise


def walk(folder: str | Path, *, enter: Callable[[os.DirEntry[str]], bool]) -> Iterator[os.DirEntry[str]]:
    """Yields everything below `folder`, shallowest first and in name order, never through a link."""
    folders = [os.fspath(folder)]
    for current in folders:
        try:
            with os.scandir(current) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError:
            continue
        for entry in entries:
            yield entry
            if is_plain_folder(entry) and not is_tool_folder(entry.name) and enter(entry):
                folders.append(entry.path)
