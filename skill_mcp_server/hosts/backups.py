"""Keeps copies of a host's config file beside it: the first, which is the user's original, and the latest few."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path

from skill_mcp_server.config.hosts import BACKUP_SUFFIX
from skill_mcp_server.core.files import write_atomically

_LATEST_KEPT = 4


class Backups:
    """Makes the backups of one file. It lists them with a digest each, so that it deletes no file of the user's."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._list_file = file.with_name(f".{file.name}{BACKUP_SUFFIX}s")
        self._digests = _read_list(self._list_file)
        """By the backup's number."""

    def add(self, data: bytes) -> Path:
        number = max(self._digests, default=0) + 1
        while os.path.lexists(self._path(number)):
            number += 1
        write_atomically(self._path(number), data)
        self._digests[number] = _digest(data)
        return self._path(number)

    def delete_old_ones(self) -> None:
        """Leaves the first and the latest few, and any that was edited since it was made."""
        with suppress(OSError):  # At worst a backup stays.
            for number in sorted(self._digests)[1:-_LATEST_KEPT]:
                path = self._path(number)
                digest = self._digests.pop(number)
                if path.is_file() and not path.is_symlink() and _digest(path.read_bytes()) == digest:
                    path.unlink()
        with suppress(OSError):
            write_atomically(self._list_file, json.dumps(self._digests).encode())

    def _path(self, number: int) -> Path:
        ending = "" if number == 1 else f"-{number}"
        return Path(f"{self._file}{BACKUP_SUFFIX}{ending}")


def _read_list(file: Path) -> dict[int, str]:
    try:
        return {int(number): digest for number, digest in json.loads(file.read_bytes()).items()}
    except (OSError, ValueError, AttributeError):
        return {}


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
