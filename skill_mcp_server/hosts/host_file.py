"""This server's entry in a host's JSON or TOML file. Everything else in the file stays as its owner wrote it."""

import codecs
import os
import stat
import tomllib
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from skill_mcp_server.config.hosts import BACKUP_SUFFIX
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error, FormatError
from skill_mcp_server.core.files import read_limited, write_atomically
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import sniff
from skill_mcp_server.formats.lenient_json import blanked, read_object
from skill_mcp_server.hosts import json_edit, toml_edit
from skill_mcp_server.hosts.entries import ENTRY_NAME


class HostFile:
    def __init__(self, path: Path, key: str, *, data: bytes | None = None) -> None:
        """Raises `Error` if it cannot be parsed."""
        self.path = path
        self._key = key
        self._is_toml = path.suffix == ".toml"
        try:
            self._data = self._read() if data is None else data
            self._encoding = sniff(self._data) or "utf-8"
            text = self._data.decode(self._encoding, errors="surrogateescape")
            self._line_end = "\r\n" if 0 < text.count("\r\n") == text.count("\n") else "\n"
            self.text = text.replace(self._line_end, "\n")
            self._document()
        except FormatError as error:
            raise Error(f"{path}:{error.line}: {error} The file was left alone.") from None
        except (ValueError, RecursionError) as error:
            raise Error(f"{path} cannot be parsed: {error}. Mend it; the file was left alone.") from None
        if not self._is_toml and not blanked(self.text).strip():
            self.text = f"{self.text.rstrip()}\n{{}}\n".lstrip()

    @property
    def entry(self) -> Any:
        return (self._document().get(self._key) or {}).get(ENTRY_NAME)

    def put(self, entry: Json | None) -> None:
        """None removes it."""
        before = self._document()
        servers = {name: each for name, each in (before.get(self._key) or {}).items() if name != ENTRY_NAME}
        wanted = before | {self._key: servers | ({} if entry is None else {ENTRY_NAME: entry})}
        edit = toml_edit if self._is_toml else json_edit
        for path, value in _differences(before, wanted, ()):
            if value is None:
                self.text = edit.without_member(self.text, path)
            else:
                self.text = edit.with_member(self.text, path, value)
        if {self._key: {}} | self._document() != wanted:
            raise Error(f"{self.path} is laid out in a way that cannot be edited safely. Use --print, and paste.")

    def put_input(self, wanted: Json) -> None:
        """Adds a value that VS Code asks the user for, unless the file has one with that id."""
        inputs = self._document().get("inputs") or []
        if not isinstance(inputs, list):
            raise Error(f'In {self.path}, "inputs" is not a list. Mend it; the file was left alone.')
        if not any(isinstance(each, dict) and each.get("id") == wanted["id"] for each in inputs):
            self.text = json_edit.with_member(self.text, ["inputs"], [*inputs, wanted])

    def save(self, *, private: bool = False) -> Path | None:
        """Returns the backup, if there was a file. It keeps its permissions, unless it has to be `private`."""
        text = self.text.replace("\n", self._line_end)
        if self._data.startswith(codecs.BOM_UTF16_BE):  # Python would write its own byte order.
            data = codecs.BOM_UTF16_BE + text.encode("utf-16-be")
        else:
            data = text.encode(self._encoding, errors="surrogateescape")
        if self._read() != self._data:
            raise Error(f"{self.path} was changed meanwhile, perhaps by the host. Run this again.")
        if not self.path.exists():
            write_atomically(self.path, data)
            return None
        names = (f"{self.path}{BACKUP_SUFFIX}{f'-{number}' * (number > 1)}" for number in count(1))
        backup = Path(next(name for name in names if not os.path.lexists(name)))
        write_atomically(backup, self._data)
        write_atomically(self.path, data, mode=None if private else stat.S_IMODE(self.path.stat().st_mode))
        return backup

    def _read(self) -> bytes:
        return read_limited(self.path, limits.EDITED_FILE_BYTES) if self.path.exists() else b""

    def _document(self) -> Json:
        if self._is_toml:
            document = tomllib.loads(self.text)
        else:
            document = read_object(self.text) if blanked(self.text).strip() else {}
        if not isinstance(document.get(self._key) or {}, dict):
            raise ValueError(f'its "{self._key}" does not hold servers by name')
        return document


def _differences(old: Json, new: Json, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The smallest changes, so that comments inside the entry are kept too. None stands for a removal."""
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            yield from _differences(old[key], value, (*path, key))
        elif value != old.get(key):
            yield (*path, key), value
    yield from (((*path, key), None) for key in old if key not in new)
