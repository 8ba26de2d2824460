"""Keeps what each skill was before a change, for `undo`.

Each version is a folder with a record and, in `files`, what the change replaced.
"""

import json
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from skill_mcp_server.core import limits
from skill_mcp_server.core.cache import discard
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.names import slug
from skill_mcp_server.core.typed_json import from_json
from skill_mcp_server.library.lock import Entry

FORMAT_VERSION = 1
FILES = "files"
UNDONE_FILES = "undone"

_RECORD = "record.json"
_UNDONE_SUFFIX = "-undone"


@dataclass(frozen=True, kw_only=True)
class Record:
    """Says what one change did, and what there was before it."""

    version: int = FORMAT_VERSION
    action: str
    made_at: float = field(default_factory=time.time)
    entry: Entry | None = None
    """The skill's entry in the lock before the change."""
    folder: str = ""
    """The folder that was changed in place, if it was no entry of the library."""
    names: tuple[str, ...] = ()
    """The files in that folder that were replaced or added."""


class Versions:
    """Holds the versions in a folder for each skill, below `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def names(self) -> list[str]:
        return sorted({record.parent.parent.name for record in self._folder.glob(f"[!.]*/*[0-9]/{_RECORD}")})

    def latest(self, name: str) -> tuple[Path, Record] | None:
        """Returns the folder and the record of the last change that has not been undone."""
        folders = [folder for folder in self._all(name) if not folder.name.endswith(_UNDONE_SUFFIX)]
        if not folders:
            return None
        try:
            record = from_json(Record, json.loads((folders[-1] / _RECORD).read_bytes()))
        except (ValueError, OSError, Error):
            raise Error(f"The record in {folders[-1]} is damaged. The files in that folder are whole.") from None
        if record.version != FORMAT_VERSION:
            raise Error(f"{folders[-1]} has format version {record.version}, but this release reads {FORMAT_VERSION}.")
        return folders[-1], record

    def prepare(self, name: str, record: Record, *, scratch: Path) -> Path:
        """Writes the record into the new folder `scratch`, and returns where that has to be moved."""
        scratch.mkdir(parents=True, exist_ok=True)
        (scratch / _RECORD).write_bytes(json.dumps(asdict(record)).encode())
        number = max(map(_number_of, self._all(name)), default=0) + 1
        return self._folder / name / str(number)

    def drop_old_ones(self, name: str) -> None:
        for folder in self._all(name)[: -limits.KEPT_VERSIONS]:
            with suppress(OSError):
                discard(folder)

    def _all(self, name: str) -> list[Path]:
        if not name or slug(name) != name:
            return []
        folders = (self._folder / name).glob("[0-9]*")
        return sorted((each for each in folders if each.name.removesuffix(_UNDONE_SUFFIX).isdecimal()), key=_number_of)


def as_undone(folder: Path) -> Path:
    """Returns where a version goes when it has been put back. What that replaced is then kept there."""
    return folder.with_name(folder.name + _UNDONE_SUFFIX)


def _number_of(folder: Path) -> int:
    return int(folder.name.removesuffix(_UNDONE_SUFFIX))
