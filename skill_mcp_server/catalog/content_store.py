"""Keeps the text of each version that was served, so that it outlasts a bad edit without taking up memory."""

import marshal
import os
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from skill_mcp_server.core import limits
from skill_mcp_server.core.skill import Content

_MOST_WAITING_BYTES = 32 * limits.MIB


class _Span(NamedTuple):
    start: int
    length: int


class ContentStore:
    """Stores the content of skills by digest.

    It appends to a temporary file of this process's own, so there is nothing to share and nothing to clean up.
    While the disk is full, content waits in memory, up to a limit. Past that, skills are served from their own files.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None
        self._spans: dict[str, _Span] = {}
        self._waiting: dict[str, bytes] = {}
        self._waiting_bytes = 0
        self._has_failed = False
        self._lock = threading.Lock()

    def __contains__(self, digest: str) -> bool:
        with self._lock:
            return digest in self._spans or digest in self._waiting

    def get(self, digest: str) -> Content | None:
        with self._lock:
            if digest in self._waiting:
                return Content(*marshal.loads(self._waiting[digest]))
            span = self._spans.get(digest)
            if self._file is None or span is None:
                return None
            self._file.seek(span.start)
            data = self._file.read(span.length)
        return Content(*marshal.loads(data))

    def put(self, digest: str, content: Content) -> None:
        data = marshal.dumps(tuple(content))
        with self._lock:
            if digest in self._spans or digest in self._waiting or self._append(digest, data):
                return
            self._has_failed = True
            if self._waiting_bytes + len(data) <= _MOST_WAITING_BYTES:
                self._waiting[digest] = data
                self._waiting_bytes += len(data)

    def recover(self) -> bool:
        """Moves what waits in memory to the disk, and says whether that ends a time in which writing failed."""
        with self._lock:
            if not self._has_failed:
                return False
            for digest, data in list(self._waiting.items()):
                if not self._append(digest, data):
                    return False
                del self._waiting[digest]
                self._waiting_bytes -= len(data)
            self._has_failed = False
            return True

    def close(self) -> None:
        with self._lock:
            if self._file:
                self._file.close()
            self._file = None
            self._spans = {}
            self._waiting = {}
            self._waiting_bytes = 0

    def _append(self, digest: str, data: bytes) -> bool:
        """Writes `data` to the file, and says whether all of it fitted."""
        with suppress(OSError):
            if self._file is None:
                self._file = self._open()
            start = self._file.seek(0, os.SEEK_END)
            if self._file.write(data) == len(data):
                self._spans[digest] = _Span(start, len(data))
                return True
            self._file.truncate(start)  # Otherwise each attempt would use up what room there is.
        return False

    def _open(self) -> IO[bytes]:
        # The cache is preferred because the system's temporary folder may live in memory.
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            return tempfile.TemporaryFile(dir=self._folder, buffering=0)
        return tempfile.TemporaryFile(buffering=0)
