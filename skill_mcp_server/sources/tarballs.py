"""Unpacks `.tar` and `.tar.gz` archives, within the same limits as a zip."""

import gzip
import posixpath
import stat
import tarfile
import tempfile
import zlib
from functools import partial
from pathlib import Path
from typing import IO

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import FormatError
from skill_mcp_server.sources.archives import checked_path, too_large, too_many_entries
from skill_mcp_server.sources.folder_writer import FolderWriter
from skill_mcp_server.sources.remarks import Remark

_GZIP_SIGNATURE = b"\x1f\x8b"
_HEADER_BYTES_FOR_EACH_ENTRY = 2 * limits.KIB
_MOST_BYTES = limits.ARCHIVE_BYTES + limits.ARCHIVE_ENTRIES * _HEADER_BYTES_FOR_EACH_ENTRY


def is_tarball(start: bytes) -> bool:
    return start.startswith(_GZIP_SIGNATURE) or start[257:262] == b"ustar"


def unpack_tarball(path: Path, target: Path) -> tuple[list[Remark], str]:
    """Fills the new folder `target`. Returns what was passed over, and the comment, where git names the commit."""
    target.mkdir(parents=True)
    try:
        with tempfile.TemporaryFile(dir=target.parent) as plain:
            _decompress(path, plain)
            with tarfile.open(fileobj=plain, mode="r:") as archive:
                return _extract(archive, FolderWriter(target)), archive.pax_headers.get("comment", "")
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError, RecursionError) as error:
        raise FormatError(f"The archive is damaged: {error}.", fix="Pack the skill's folder again.") from None


def _decompress(path: Path, plain: IO[bytes]) -> None:
    """This comes first, because `tarfile` reads a header of any size into memory."""
    with open(path, "rb") as file:
        source = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_SIGNATURE) else file
        while chunk := source.read(limits.MIB):
            plain.write(chunk)
            if plain.tell() > _MOST_BYTES:
                raise too_large()
    plain.seek(0)


def _members_by_path(archive: tarfile.TarFile) -> dict[str, tarfile.TarInfo]:
    """Returns the entries to unpack. Of two with one name the later counts, as it was added to replace the first."""
    members = {}
    total = 0
    for number, member in enumerate(archive, 1):
        total += member.size
        if number > limits.ARCHIVE_ENTRIES:
            raise too_many_entries()
        if total > limits.ARCHIVE_BYTES:
            raise too_large()
        path = str(checked_path(member.name))
        # A file that is packed a second time unchanged is stored as a hard link to its own name.
        if not (member.islnk() and str(checked_path(member.linkname)) == path):
            members[path] = member
    return members


def _extract(archive: tarfile.TarFile, writer: FolderWriter) -> list[Remark]:
    for path, member in _members_by_path(archive).items():
        if member.issym():
            writer.add_link(path, member.linkname)
        elif member.islnk():
            writer.add_link(path, posixpath.relpath(checked_path(member.linkname), posixpath.dirname(path) or "."))
        elif member.isfile() and (packed := archive.extractfile(member)):
            chunks = iter(partial(packed.read, limits.MIB), b"")
            writer.add_file(path, chunks, executable=bool(member.mode & stat.S_IXUSR))
    writer.finish()
    return writer.remarks
