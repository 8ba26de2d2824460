"""Caches one model's vectors in an SQLite file that servers share.

The file may be deleted, damaged, locked or unwritable at any time. That costs only the time to compute vectors again.
"""

import logging
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np

from skill_mcp_server.search.bert import Array

logger = logging.getLogger(__name__)

# A process that holds the lock for longer has been suspended.
BUSY_SECONDS = 2.0

_STORED_TYPE = np.dtype(np.float16)
# SQLite does not notice damage inside a value, so each row has a checksum.
_CREATE = "CREATE TABLE IF NOT EXISTS vectors (digest BLOB PRIMARY KEY, vector BLOB, checksum INTEGER)"
_SELECT_ALL = "SELECT digest, vector, checksum FROM vectors"
_SELECT_ONE = f"{_SELECT_ALL} WHERE digest = ?"
_INSERT = "INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)"
# A damaged file can also put bytes that are no text into SQLite's error message, or claim an impossible length.
_FAILURES = (sqlite3.Error, OSError, UnicodeDecodeError, MemoryError)


class VectorCache:
    """Stores vectors by the digest of their text, and never raises because of its file."""

    def __init__(self, file: Path, *, dimensions: int) -> None:
        self._file = file
        self._vector_bytes = dimensions * _STORED_TYPE.itemsize
        self._busy_seconds = BUSY_SECONDS
        self._in_memory: dict[bytes, bytes] = {}
        self._load(_SELECT_ALL)

    def get(self, digest: str) -> Array | None:
        key = digest.encode()
        if key not in self._in_memory:
            self._load(_SELECT_ONE, key)  # Another server may have added it since.
        data = self._in_memory.get(key)
        if data is None:
            return None
        return np.frombuffer(data, _STORED_TYPE)

    def put(self, digest: str, vector: Array) -> Array:
        """Stores `vector`, and returns it as it will be read back, so that a second start ranks alike."""
        key = digest.encode()
        data = vector.astype(_STORED_TYPE).tobytes()
        self._in_memory[key] = data
        self._execute(_INSERT, key, data, crc32(key + data))
        return np.frombuffer(data, _STORED_TYPE)

    def _load(self, query: str, *parameters: object) -> None:
        """Copies the rows that `query` finds into memory, except for the damaged ones."""
        for key, data, checksum in self._execute(query, *parameters):
            if not isinstance(key, bytes) or not isinstance(data, bytes):
                continue
            if len(data) == self._vector_bytes and crc32(key + data) == checksum:
                self._in_memory[key] = data

    def _execute(self, statement: str, *parameters: object) -> list[Any]:
        """Runs one statement and returns its rows, or no rows if the file cannot be used."""
        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            # A connection that stayed open would go on using a file that has been deleted or replaced.
            with closing(sqlite3.connect(self._file, timeout=self._busy_seconds, isolation_level=None)) as connection:
                connection.execute("PRAGMA synchronous = OFF")  # A cache need not survive a power cut.
                connection.execute(_CREATE)
                return connection.execute(statement, parameters).fetchall()
        except _FAILURES as error:
            logger.debug("The vectors in %s cannot be used: %s", self._file, error)
            self._recover_from(error)
            return []

    def _recover_from(self, error: Exception) -> None:
        code = getattr(error, "sqlite_errorcode", None)
        if code == sqlite3.SQLITE_BUSY:
            # The file is sound, but waiting again for each of thousands of vectors would take hours.
            self._busy_seconds = 0
        elif code != sqlite3.SQLITE_FULL:
            # Damage shows as many different errors. The next statement makes a new file.
            with suppress(OSError):
                self._file.unlink()
