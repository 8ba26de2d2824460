"""Unpacks `.zip` and `.skill` archives into the cache, within the limits."""

import json
import os
import re
import stat
import struct
import zipfile
import zlib
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from skill_mcp_server.core import limits
from skill_mcp_server.core.cache import beside, mark_used, new_folder
from skill_mcp_server.core.decoding import decode
from skill_mcp_server.core.errors import FormatError, reason
from skill_mcp_server.core.files import is_tool_folder, open_regular, stamp_of, write_atomically
from skill_mcp_server.core.full_disk import MAKE_ROOM, tells_of_full_disk
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.skill import Problem
from skill_mcp_server.core.text import quote
from skill_mcp_server.formats.reader import YAML_SUFFIXES, skill_files
from skill_mcp_server.sources.folder_writer import DEEPEST_PATH, LONGEST_LINK_TARGET, FolderWriter
from skill_mcp_server.sources.remarks import Remark, as_problems
from skill_mcp_server.sources.zip_names import ZipNames

ARCHIVE_SUFFIXES = (".zip", ".skill")

# A zip file ends with this record and a comment. Only the number of entries and the directory's size are read.
_END_RECORD = struct.Struct("<4s6xHL6x")
_END_RECORD_SIGNATURE = b"PK\x05\x06"
_LONGEST_COMMENT = 0xFFFF
_ENCRYPTED_FLAG = 0x1
_UNIX_MODE_SHIFT = 16

_DIRECTORY_BYTES_FOR_EACH_ENTRY = 1024
_CITING_SUFFIXES = (".md", ".json", ".py", ".sh", ".js", *YAML_SUFFIXES)
_MOST_CITING_BYTES = 256 * limits.KIB
# Raising this has every archive unpacked again.
_UNPACKER_VERSION = "3"
_DRIVE_LETTER = re.compile(r"(^|/)[A-Za-z]:")
_REPACK = "Pack the skill's folder again, as an ordinary zip."


def unpack(path: str, *, cache: Path) -> Path | None:
    """Returns the folder that holds the archive's contents, or None if nothing in it could be a skill."""
    try:
        with open_regular(path) as file:
            version = str(stamp_of(os.fstat(file.fileno())))
            target = cache / digest(path) / digest(version, _UNPACKER_VERSION)
            mark_used(target)
            if target.is_dir():
                return target
            _check_directory_size(file)
            with zipfile.ZipFile(file) as archive:
                if not _may_hold_skills(archive.infolist()):
                    return None
                _check_entries(archive.infolist())
                _extract(archive, target)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, struct.error) as error:
        raise FormatError(f"The archive is damaged: {error}.", fix=_REPACK) from None
    except OSError as error:
        fix = MAKE_ROOM if tells_of_full_disk(reason(error)) else "Check its permissions, and those of --cache-dir."
        raise FormatError(f"The archive cannot be unpacked: {reason(error)}.", fix=fix) from None
    return target


def remarks_on(unpacked: Path) -> list[Remark]:
    """Returns a remark on each entry that was passed over when the folder was made, or whose name was guessed."""
    try:
        return [Remark(*fields) for fields in json.loads(beside(unpacked, ".json").read_bytes())]
    except (OSError, ValueError, TypeError):
        return []


def problems_in(unpacked: Path) -> list[Problem]:
    return as_problems(remarks_on(unpacked), unpacked)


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
        raise too_many_entries()


def too_many_entries() -> FormatError:
    return FormatError(f"The archive is over the limit of {limits.ARCHIVE_ENTRIES:,} entries.", fix="Split it.")


def too_large(size: int | None = None) -> FormatError:
    amount = f"{limits.size(size)}, over" if size else "more than"
    limit = limits.size(limits.ARCHIVE_BYTES)
    return FormatError(f"The archive unpacks to {amount} the limit of {limit}.", fix="Split it.")


def _may_hold_skills(infos: list[zipfile.ZipInfo]) -> bool:
    names_by_folder = defaultdict(list)
    for info in infos:
        path = PurePosixPath(info.filename.replace("\\", "/"))
        if path.suffix.lower() in YAML_SUFFIXES:
            return True
        names_by_folder[path.parent].append(path.name)
    return any(map(skill_files, names_by_folder.values()))


def _check_entries(infos: list[zipfile.ZipInfo]) -> None:
    if len(infos) > limits.ARCHIVE_ENTRIES:
        raise too_many_entries()
    # `ZipFile` stops reading an entry at its declared size, so the declared sizes can be trusted.
    total = sum(info.file_size for info in infos)
    if total > limits.ARCHIVE_BYTES:
        raise too_large(total)
    for info in infos:
        shown = quote(info.filename)
        if info.flag_bits & _ENCRYPTED_FLAG:
            raise FormatError(f"The entry {shown} is encrypted.", fix=_REPACK)
        # The other methods are inflated without a bound, whatever size they declare.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise FormatError(f"The entry {shown} is compressed with a method other than deflate.", fix=_REPACK)


def checked_path(name: str) -> PurePosixPath:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or _DRIVE_LETTER.search(str(path)):
        raise FormatError(f"The entry {quote(name)} leaves the archive.", fix=_REPACK)
    if len(path.parts) > DEEPEST_PATH:
        raise FormatError(f"The entry {quote(name)} is more than {DEEPEST_PATH} folders deep.", fix=_REPACK)
    return path


def _citing_text(archive: zipfile.ZipFile) -> str:
    """Returns the text of the files that may cite other files, the shallowest first, up to a limit."""
    texts = []
    room = _MOST_CITING_BYTES
    for info in sorted(archive.infolist(), key=lambda info: info.filename.count("/")):
        if info.filename.lower().endswith(_CITING_SUFFIXES) and 0 < info.file_size <= room:
            room -= info.file_size
            with suppress(FormatError):
                texts.append(decode(archive.read(info)).text)
    return "\n".join(texts)


def _files_by_path(archive: zipfile.ZipFile, names: ZipNames) -> dict[str, zipfile.ZipInfo]:
    """Returns the entries to unpack. Of two with one name the later counts, as it was added to replace the first."""
    as_stored = {}
    for info in archive.infolist():
        name = names.of(info)
        path = checked_path(name)
        in_tool_folder = any(map(is_tool_folder, path.parent.parts))
        if not name.endswith("/") and not in_tool_folder:
            as_stored[str(path)] = info

    files = {}
    for stored_path, info in as_stored.items():
        composed = str(checked_path(names.composed(stored_path)))
        # Two names that differ only in how their accents are written are two files.
        is_taken = composed in as_stored or composed in files
        files[stored_path if is_taken else composed] = info
    return files


def _extract(archive: zipfile.ZipFile, target: Path) -> None:
    names = ZipNames(archive.infolist(), partial(_citing_text, archive))
    files = _files_by_path(archive, names)
    with new_folder(target) as folder:
        writer = FolderWriter(folder)
        for path, info in files.items():
            mode = info.external_attr >> _UNIX_MODE_SHIFT
            with archive.open(info) as packed:
                if stat.S_ISLNK(mode):
                    writer.add_link(path, names.of_link_target(packed.read(LONGEST_LINK_TARGET)))
                else:
                    chunks = iter(partial(packed.read, limits.MIB), b"")
                    writer.add_file(path, chunks, executable=bool(mode & stat.S_IXUSR))
        writer.finish()

        message = f"The archive does not say how this name is encoded, so it was read as {names.guess}."
        fix = "If it is wrong, serve the unpacked folder instead."
        guessed = [Remark(path, message, fix) for path, info in files.items() if names.is_guessed(info)]
        if remarks := writer.remarks + guessed:
            write_atomically(beside(target, ".json"), json.dumps(remarks).encode(), mode=0o644, durable=False)
