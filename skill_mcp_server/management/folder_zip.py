"""Packs a folder of the workspace into a zip, piece by piece while it is being downloaded."""

import io
import os
import stat
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error, LimitError, reason
from skill_mcp_server.core.files import chunks_of
from skill_mcp_server.core.guard import Confined
from skill_mcp_server.core.text import encodable, quote, visible
from skill_mcp_server.management.workspace_files import WorkspaceFiles
from skill_mcp_server.permissions.obeyed_files import obeyed_part
from skill_mcp_server.permissions.secret_files import is_secret_file

LIMIT_IN_WORDS = f"{limits.ARCHIVE_ENTRIES:,} items and {limits.size(limits.UPLOAD_BYTES)}"

_LONGEST_PATH = 1000
# A zip can hold only the years from 1980 to 2107.
_EARLIEST_TIME = 315_705_600
_LATEST_TIME = 4_323_283_200


class FolderZip:
    """Is the zip of one folder. What is not in it is listed in a note beside the folder."""

    def __init__(self, files: WorkspaceFiles, folder: Confined) -> None:
        """Lists the folder, so that one over the limit is refused before anything is sent."""
        self._files = files
        self._folder = folder
        self._top = "workspace" if folder.path == folder.root else _plain(folder.path.name)
        self._members: list[tuple[Path, os.stat_result]] = []
        self._left_out: dict[Path, str] = {}
        self._room = limits.UPLOAD_BYTES
        if any(map(is_secret_file, folder.path.relative_to(folder.root).parts)):
            raise Error(f"{quote(folder.path.name)} may hold keys, so it is not put into a zip.")
        self._list()

    @property
    def name(self) -> str:
        return f"{self._top}.zip"

    def chunks(self) -> Iterator[bytes]:
        pipe = _Pipe()
        with zipfile.ZipFile(pipe, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.mkdir(self._top, mode=0o755)
            for path, status in self._members:
                if stat.S_ISDIR(status.st_mode):
                    archive.mkdir(self._name_of(path), mode=0o755)
                else:
                    yield from self._packed(path, archive, pipe)
            if self._left_out:
                archive.writestr(f"{self._top} - left out.txt", self._note())
        yield pipe.take()

    def _list(self) -> None:
        size = 0
        waiting = [(self._folder.path, self._folder.entries())]
        while waiting:
            folder, entries = waiting.pop()
            for name, status in entries:
                path = folder / name
                if why := self._why_not(path, status):
                    self._left_out[path] = why
                elif stat.S_ISREG(status.st_mode):
                    self._members.append((path, status))
                    size += status.st_size
                else:
                    try:
                        waiting.append((path, Confined(self._folder.root, path).entries()))
                        self._members.append((path, status))
                    except OSError as error:
                        self._left_out[path] = _unreadable(error)
                if size > limits.UPLOAD_BYTES or len(self._members) + len(self._left_out) > limits.ARCHIVE_ENTRIES:
                    raise LimitError(
                        f"That folder is over the limit of {LIMIT_IN_WORDS} for one zip. "
                        "Download the folders or files inside it one by one."
                    )

    def _why_not(self, path: Path, status: os.stat_result) -> str:
        """Returns why something is left out, or nothing if it goes in."""
        root = self._folder.root
        # A junction on Windows counts as a folder, and only its tag tells it from one.
        is_junction = getattr(status, "st_reparse_tag", 0) == getattr(stat, "IO_REPARSE_TAG_MOUNT_POINT", None)
        if stat.S_ISLNK(status.st_mode) or is_junction:
            return "it is a link"
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
            return "it is neither a file nor a folder"
        if is_secret_file(path.name) or self._files.protected_paths.hides(path, root=root):
            return "it may hold keys or the server's own settings"
        if path.name.startswith(".") or obeyed_part(path, root=root) or self._files.snapshot.hides(path):
            return "it is hidden or protected"
        if _plain(path.name) != path.name or len(self._name_of(path)) > _LONGEST_PATH:
            return "its name cannot stand in a zip"
        return ""

    def _packed(self, path: Path, archive: zipfile.ZipFile, pipe: "_Pipe") -> Iterator[bytes]:
        """Code may have changed the file since it was listed, so it is looked at again once it is open."""
        try:
            file = Confined(self._folder.root, path).open()
        except (Error, OSError) as error:
            self._left_out[path] = _unreadable(error)
            return
        with file:
            status = os.fstat(file.fileno())
            if status.st_size > self._room:
                self._left_out[path] = f"the folder has grown over the limit of {LIMIT_IN_WORDS}"
                return
            self._room -= status.st_size
            changed_at = time.localtime(min(max(status.st_mtime, _EARLIEST_TIME), _LATEST_TIME))
            info = zipfile.ZipInfo(self._name_of(path), changed_at[:6])
            info.compress_type = zipfile.ZIP_DEFLATED
            info.external_attr = (stat.S_IFREG | status.st_mode & 0o755) << 16
            with archive.open(info, "w") as member:
                for chunk in chunks_of(file, status.st_size):
                    member.write(chunk)
                    yield pipe.take()

    def _name_of(self, path: Path) -> str:
        return f"{self._top}/{path.relative_to(self._folder.path).as_posix()}"

    def _note(self) -> str:
        lines = [f"{visible(self._name_of(path))}: {why}\n" for path, why in sorted(self._left_out.items())]
        return "These are in the folder, but not in this zip.\n\n" + "".join(lines)


class _Pipe(io.RawIOBase):
    """Holds what `zipfile` has written until it is sent."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, data: bytes, /) -> int:  # type: ignore[override]
        self._pieces.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


def _plain(name: str) -> str:
    """Windows takes a backslash for a slash, so such a name could lead out of the folder that it is unpacked in."""
    return encodable(name).replace("\\", "_")


def _unreadable(error: Exception) -> str:
    return f"it could not be read: {reason(error)}" if isinstance(error, OSError) else "it is no longer a file"
