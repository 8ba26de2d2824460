"""Unpacks `.zip` and `.skill` archives into the cache, within the limits."""

import os
import re
import shutil
import stat
import struct
import tempfile
import zipfile
import zlib
from collections import defaultdict
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import FormatError, reason
from skill_mcp_server.core.files import is_tool_folder, open_regular, stamp_of
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.text import quote
from skill_mcp_server.formats.reader import YAML_SUFFIXES, skill_files

_END_RECORD = struct.Struct("<4s6xHL6x")
_LONGEST_COMMENT = 0xFFFF
_BYTES_FOR_EACH_ENTRY = 1024
_UTF8_NAMES, _ENCRYPTED = 0x800, 0x1
_DEEPEST_ENTRY = 64
_REPACK = "Pack the skill's folder again, as an ordinary zip."


def unpack(path: str, *, cache: Path) -> Path | None:
    """The folder that holds the archive's contents, or None if nothing in it could be a skill."""
    try:
        with open_regular(path) as file:
            target = cache / digest(path) / digest(str(stamp_of(os.fstat(file.fileno()))))
            if target.is_dir():
                return target
            _check_directory_size(file)
            with zipfile.ZipFile(file) as archive:
                entries = [(_name_of(entry), entry) for entry in archive.infolist()]
                if not _may_hold_skills([name for name, _ in entries]):
                    return None
                _check_entries(entries)
                _extract(archive, entries, target)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, struct.error) as error:
        raise FormatError(f"The archive is damaged: {error}.", fix=_REPACK) from None
    except OSError as error:
        raise FormatError(f"The archive cannot be unpacked: {reason(error)}.", fix=_REPACK) from None
    for earlier in target.parent.iterdir():
        if earlier != target and not earlier.name.startswith("."):
            shutil.rmtree(earlier, ignore_errors=True)
    return target


def _check_directory_size(file: BinaryIO) -> None:
    """`ZipFile` loads the whole directory before anything in it can be counted, so its size is read first."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - _LONGEST_COMMENT - _END_RECORD.size))
    tail = file.read()
    if (start := tail.rfind(b"PK\x05\x06")) >= 0:
        _, entries, directory_bytes = _END_RECORD.unpack_from(tail, start)
        if (
            entries > limits.ARCHIVE_ENTRIES
            or min(directory_bytes, size) > limits.ARCHIVE_ENTRIES * _BYTES_FOR_EACH_ENTRY
        ):
            raise _too_many_entries()


def _too_many_entries() -> FormatError:
    return FormatError(f"The archive is over the limit of {limits.ARCHIVE_ENTRIES:,} entries.", fix="Split it.")


def _name_of(entry: zipfile.ZipInfo) -> PurePosixPath:
    name = entry.filename
    if not entry.flag_bits & _UTF8_NAMES:
        with suppress(UnicodeError):  # macOS writes UTF-8 without saying so.
            name = name.encode("cp437").decode()
    return PurePosixPath(name.replace("\\", "/"))


def _may_hold_skills(names: list[PurePosixPath]) -> bool:
    folders = defaultdict(list)
    for name in names:
        folders[name.parent].append(name.name)
    return any(name.suffix.lower() in YAML_SUFFIXES for name in names) or any(map(skill_files, folders.values()))


def _check_entries(entries: list[tuple[PurePosixPath, zipfile.ZipInfo]]) -> None:
    if len(entries) > limits.ARCHIVE_ENTRIES:
        raise _too_many_entries()
    # `ZipFile` stops reading an entry at its declared size, so the declared sizes can be trusted.
    if (total := sum(entry.file_size for _, entry in entries)) > limits.ARCHIVE_BYTES:
        limit = limits.size(limits.ARCHIVE_BYTES)
        raise FormatError(f"The archive unpacks to {limits.size(total)}, over the limit of {limit}.", fix="Split it.")
    for name, entry in entries:
        shown = quote(entry.filename)
        if name.is_absolute() or ".." in name.parts or re.search(r"(^|/)[A-Za-z]:", str(name)):
            raise FormatError(f"The entry {shown} leaves the archive.", fix=_REPACK)
        if len(name.parts) > _DEEPEST_ENTRY:
            raise FormatError(f"The entry {shown} is more than {_DEEPEST_ENTRY} folders deep.", fix=_REPACK)
        if entry.flag_bits & _ENCRYPTED:
            raise FormatError(f"The entry {shown} is encrypted.", fix=_REPACK)
        # The other methods are inflated without a bound, whatever size they declare.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise FormatError(f"The entry {shown} is compressed with a method other than deflate.", fix=_REPACK)


def _extract(archive: zipfile.ZipFile, entries: list[tuple[PurePosixPath, zipfile.ZipInfo]], target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as scratch:
        tree = Path(scratch, "tree")
        tree.mkdir()
        links = {}
        for name, entry in entries:
            if entry.filename.endswith(("/", "\\")) or any(map(is_tool_folder, name.parts[:-1])):
                continue
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            mode = entry.external_attr >> 16
            with archive.open(entry) as packed:
                if stat.S_ISLNK(mode):
                    links[tree / name] = os.fsdecode(packed.read(4096))
                else:
                    with open(tree / name, "wb") as file:
                        shutil.copyfileobj(packed, file)
                    os.chmod(tree / name, 0o755 if mode & 0o100 else 0o644)
        # Links come last, when every folder is real, so that nothing is ever written through one.
        for link, destination in links.items():
            with suppress(OSError):
                link.symlink_to(destination)
        try:
            tree.rename(target)
        except OSError:
            if not target.is_dir():  # Otherwise another server was quicker.
                raise
