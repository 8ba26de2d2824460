"""Edits this server's entry in a host's JSON or TOML file. Everything else in the file stays as its owner wrote it."""

import codecs
import os
import stat
import sys
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from skill_mcp_server.core import limits
from skill_mcp_server.core.decoding import sniff
from skill_mcp_server.core.errors import Error, FormatError, reason
from skill_mcp_server.core.files import read_limited, write_atomically
from skill_mcp_server.core.skill import Json
from skill_mcp_server.formats.lenient_json import as_plain_json, read_object
from skill_mcp_server.hosts import json_edit, toml_edit
from skill_mcp_server.hosts.backups import Backups
from skill_mcp_server.hosts.entries import ENTRY_NAME

_WRITABLE_BY_ANYONE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


class _Change(NamedTuple):
    path: tuple[str, ...]
    value: Any
    """The new value, or None for a removal."""


class HostFile:
    """Holds a host's config file as text, which `put` edits and `save` writes back."""

    def __init__(self, path: Path, key: str, *, data: bytes | None = None) -> None:
        """Reads the file, whose servers are listed under `key`. Raises `Error` if it cannot be parsed."""
        self.path = path
        self._key = key
        self._is_toml = path.suffix == ".toml"
        try:
            self._data = self._read() if data is None else data
            self._encoding = sniff(self._data) or "utf-8"
            text = self._data.decode(self._encoding, errors="surrogateescape")
            self._line_end = _line_end_of(text)
            self.text = text.replace(self._line_end, "\n")
            self._parse()
        except FormatError as error:
            raise Error(f"{path}:{error.line}: {error} The file was left alone.") from None
        except (ValueError, RecursionError) as error:
            raise Error(f"{path} cannot be parsed: {error}. Mend it; the file was left alone.") from None
        if not self._is_toml and _is_empty_json(self.text):
            comments = self.text.rstrip()
            self.text = (comments + "\n{}\n").lstrip()

    @property
    def entry(self) -> Any:
        servers = self._parse().get(self._key) or {}
        return servers.get(ENTRY_NAME)

    def put(self, entry: Json | None) -> None:
        """Sets this server's entry, or removes it if `entry` is None."""
        document = self._parse()
        servers = dict(document.get(self._key) or {})
        servers.pop(ENTRY_NAME, None)
        if entry is not None:
            servers[ENTRY_NAME] = entry
        wanted = document | {self._key: servers}

        editor = toml_edit if self._is_toml else json_edit
        for change in _changes(document, wanted):
            if change.value is None:
                self.text = editor.without_member(self.text, change.path)
            else:
                self.text = editor.with_member(self.text, change.path, change.value)

        edited = self._parse()
        edited.setdefault(self._key, {})  # In TOML, the table of servers may go with its last entry.
        if edited != wanted:
            raise Error(f"{self.path} is laid out in a way that cannot be edited safely. Use --print, and paste.")

    def put_input(self, wanted: Json) -> None:
        """Adds a value that VS Code asks the user for, unless the file has one with that id."""
        inputs = self._parse().get("inputs") or []
        if not isinstance(inputs, list):
            raise Error(f'In {self.path}, "inputs" is not a list. Mend it; the file was left alone.')
        for existing in inputs:
            if isinstance(existing, dict) and existing.get("id") == wanted["id"]:
                return
        self.text = json_edit.with_member(self.text, ["inputs"], [*inputs, wanted])

    def save(self, *, private: bool = False) -> Path | None:
        """Writes the file, and returns the backup if there was one. The permissions are kept, unless `private`."""
        data = self._encode()
        if self._read() != self._data:
            raise Error(f"{self.path} was changed meanwhile, perhaps by the host. Run this again.")
        try:
            if self.path.exists():
                return self._replace_with(data, private=private)
            write_atomically(self.path, data)
        except OSError as error:
            raise Error(f"{self.path} cannot be written: {reason(error)}. It was left alone.") from None
        return None

    def _replace_with(self, data: bytes, *, private: bool) -> Path:
        status = self.path.stat()
        # Replacing a file takes only the right to its folder, and root has the right to every file.
        if not os.access(self.path, os.W_OK) or not status.st_mode & _WRITABLE_BY_ANYONE:
            raise Error(f"{self.path} is read-only, and was left alone. Make it writable, or use --print and paste.")
        mode = stat.S_IMODE(status.st_mode)
        if private:
            mode &= stat.S_IRWXU

        backups = Backups(self.path)
        backup = backups.add(self._data)
        try:
            write_atomically(self.path, data, mode=mode)
        except OSError:
            backup.unlink()
            raise
        if sys.platform != "win32":
            with suppress(OSError):  # Under sudo, the file would otherwise become root's.
                os.chown(self.path, status.st_uid, status.st_gid)
        backups.delete_old_ones()
        return backup

    def _read(self) -> bytes:
        if not self.path.exists():
            return b""
        return read_limited(self.path, limits.EDITED_FILE_BYTES)

    def _parse(self) -> Json:
        if self._is_toml:
            document = tomllib.loads(self.text)
        elif _is_empty_json(self.text):
            document = {}
        else:
            document = read_object(self.text)
        servers = document.get(self._key)
        if servers and not isinstance(servers, dict):
            raise ValueError(f'its "{self._key}" does not hold servers by name')
        return document

    def _encode(self) -> bytes:
        """Returns the text with the encoding and the line ends that the file had."""
        text = self.text.replace("\n", self._line_end)
        if self._data.startswith(codecs.BOM_UTF16_BE):  # Python would write its own byte order.
            return codecs.BOM_UTF16_BE + text.encode("utf-16-be")
        return text.encode(self._encoding, errors="surrogateescape")


def _line_end_of(text: str) -> str:
    """Returns CRLF if every line ends with it. Mixed line ends are left as they are."""
    if "\r\n" in text and text.count("\r\n") == text.count("\n"):
        return "\r\n"
    return "\n"


def _is_empty_json(text: str) -> bool:
    """Says whether `text` holds only comments and spaces."""
    return not as_plain_json(text).strip()


def _changes(old: Json, new: Json, path: tuple[str, ...] = ()) -> Iterator[_Change]:
    """Yields the smallest changes that turn `old` into `new`, so that comments inside the entry are kept too."""
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            yield from _changes(old[key], value, (*path, key))
        elif value != old.get(key):
            yield _Change((*path, key), value)
    for key in old:
        if key not in new:
            yield _Change((*path, key), None)
