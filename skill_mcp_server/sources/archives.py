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
from typing import BinaryIO, NamedTuple

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import FormatError, reason
from skill_mcp_server.core.files import is_tool_folder, open_regular, stamp_of
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.text import quote
from skill_mcp_server.formats.reader import YAML_SUFFIXES, skill_files

# A zip file ends with this record and a comment. Only the number of entries and the directory's size are read.
_END_RECORD = struct.Struct("<4s6xHL6x")
_END_RECORD_SIGNATURE = b"PK\x05\x06"
_LONGEST_COMMENT = 0xFFFF
_ENCRYPTED_FLAG = 0x1
_UTF8_NAME_FLAG = 0x800
_UNIX_MODE_SHIFT = 16

_DIRECTORY_BYTES_FOR_EACH_ENTRY = 1024
_DEEPEST_ENTRY = 64
_LONGEST_LINK_TARGET = 4096
_DRIVE_LETTER = re.compile(r"(^|/)[A-Za-z]:")
_REPACK = "Pack the skill's folder again, as an ordinary zip."


class _Entry(NamedTuple):
    path: PurePosixPath
    info: zipfile.ZipInfo


def unpack(path: str, *, cache: Path) -> Path | None:
    """Returns the folder that holds the archive's contents, or None if nothing in it could be a skill."""
    try:
        with open_regular(path) as file:
            version = str(stamp_of(os.fstat(file.fileno())))
            target = cache / digest(path) / digest(version)
            if target.is_dir():
                return target
            _check_directory_size(file)
            with zipfile.ZipFile(file) as archive:
                entries = [_Entry(_path_of(info), info) for info in archive.infolist()]
                if not _may_hold_skills(entries):
                    return None
                _check_entries(entries)
                _extract_atomically(archive, entries, target)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, struct.error) as error:
        raise FormatError(f"The archive is damaged: {error}.", fix=_REPACK) from None
    except OSError as error:
        raise FormatError(f"The archive cannot be unpacked: {reason(error)}.", fix=_REPACK) from None
    _delete_other_versions(target)
    return target


def _check_directory_size(file: BinaryIO) -> None:
    """Refuses a huge directory, which `ZipFile` would load whole before anything in it could be counted."""
    file_size = file.seek(0, os.SEEK_END)
    file.seek(max(0, file_size - _LONGEST_COMMENT - _END_RECORD.size))
    tail = file.read()
    record_start = tail.rfind(_END_RECORD_SIGNATURE)
    if record_start < 0:  # `ZipFile` will say that it is damaged.
        return
    _signature, entry_count, declared_size = _END_RECORD.unpack_from(tail, record_start)
    directory_size = min(declared_size, file_size)
    largest_directory = limits.ARCHIVE_ENTRIES * _DIRECTORY_BYTES_FOR_EACH_ENTRY
    if entry_count > limits.ARCHIVE_ENTRIES or directory_size > largest_directory:
        raise _too_many_entries()


def _too_many_entries() -> FormatError:
    return FormatError(f"The archive is over the limit of {limits.ARCHIVE_ENTRIES:,} entries.", fix="Split it.")


def _path_of(info: zipfile.ZipInfo) -> PurePosixPath:
    name = info.filename
    if not info.flag_bits & _UTF8_NAME_FLAG:
        with suppress(UnicodeError):  # macOS writes UTF-8 without saying so.
            name = name.encode("cp437").decode()
    return PurePosixPath(name.replace("\\", "/"))


def _may_hold_skills(entries: list[_Entry]) -> bool:
    names_by_folder = defaultdict(list)
    for entry in entries:
        if entry.path.suffix.lower() in YAML_SUFFIXES:
            return True
        names_by_folder[entry.path.parent].append(entry.path.name)
    return any(map(skill_files, names_by_folder.values()))


def _check_entries(entries: list[_Entry]) -> None:
    if len(entries) > limits.ARCHIVE_ENTRIES:
        raise _too_many_entries()
    # `ZipFile` stops reading an entry at its declared size, so the declared sizes can be trusted.
    total = sum(entry.info.file_size for entry in entries)
    if total > limits.ARCHIVE_BYTES:
        limit = limits.size(limits.ARCHIVE_BYTES)
        raise FormatError(f"The archive unpacks to {limits.size(total)}, over the limit of {limit}.", fix="Split it.")
    for entry in entries:
        _check_entry(entry)


def _check_entry(entry: _Entry) -> None:
    shown = quote(entry.info.filename)
    if entry.path.is_absolute() or ".." in entry.path.parts or _DRIVE_LETTER.search(str(entry.path)):
        raise FormatError(f"The entry {shown} leaves the archive.", fix=_REPACK)
    if len(entry.path.parts) > _DEEPEST_ENTRY:
        raise FormatError(f"The entry {shown} is more than {_DEEPEST_ENTRY} folders deep.", fix=_REPACK)
    if entry.info.flag_bits & _ENCRYPTED_FLAG:
        raise FormatError(f"The entry {shown} is encrypted.", fix=_REPACK)
    # The other methods are inflated without a bound, whatever size they declare.
    if entry.info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise FormatError(f"The entry {shown} is compressed with a method other than deflate.", fix=_REPACK)


def _extract_atomically(archive: zipfile.ZipFile, entries: list[_Entry], target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as scratch:
        tree = Path(scratch, "tree")
        tree.mkdir()
        _extract(archive, entries, tree)
        try:
            tree.rename(target)
        except OSError:
            if not target.is_dir():  # Otherwise another server was quicker.
                raise


def _extract(archive: zipfile.ZipFile, entries: list[_Entry], tree: Path) -> None:
    link_targets: dict[Path, str] = {}
    for entry in entries:
        is_folder = entry.info.filename.endswith(("/", "\\"))
        in_tool_folder = any(map(is_tool_folder, entry.path.parent.parts))
        if is_folder or in_tool_folder:
            continue
        path = tree / entry.path
        path.parent.mkdir(parents=True, exist_ok=True)
        mode = entry.info.external_attr >> _UNIX_MODE_SHIFT
        with archive.open(entry.info) as packed:
            if stat.S_ISLNK(mode):
                link_targets[path] = os.fsdecode(packed.read(_LONGEST_LINK_TARGET))
                continue
            with open(path, "wb") as file:
                shutil.copyfileobj(packed, file)
        is_executable = mode & stat.S_IXUSR
        os.chmod(path, 0o755 if is_executable else 0o644)

    # Links come last, when every folder is real, so that nothing is ever written through one.
    for link, link_target in link_targets.items():
        with suppress(OSError):
            link.symlink_to(link_target)


def _delete_other_versions(current: Path) -> None:
    for folder in current.parent.iterdir():
        is_being_unpacked = folder.name.startswith(".")
        if folder != current and not is_being_unpacked:
            shutil.rmtree(folder, ignore_errors=True)
