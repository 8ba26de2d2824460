"""Keeps the text of each version that was served, so that it outlasts a bad edit without taking up memory."""

import marshal
import os
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from skill_mcp_server.core.skill import Content


class _Span(NamedTuple):
    start: int
    length: int


class ContentStore:
    """Stores the content of skills by digest.

    It appends to a temporary file of this process's own, so there is nothing to share and nothing to clean up.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None
        self._spans: dict[str, _Span] = {}
        self._lock = threading.Lock()

    def __contains__(self, digest: str) -> bool:
        return digest in self._spans

    def get(self, digest: str) -> Content | None:
        with self._lock:
            span = self._spans.get(digest)
            if self._file is None or span is None:
                return None
            self._file.seek(span.start)
            data = self._file.read(span.length)
        return Content(*marshal.loads(data))

    def put(self, digest: str, content: Content) -> None:
        data = marshal.dumps(tuple(content))
        # On a full disk, skills are still served from their own files.
        with self._lock, suppress(OSError):
            if digest in self._spans:
                return
            if self._file is None:
                self._file = self._open()
            start = self._file.seek(0, os.SEEK_END)
            written = self._file.write(data)
            if written == len(data):
                self._spans[digest] = _Span(start, written)

    def close(self) -> None:
        with self._lock:
            if self._file:
                self._file.close()
            self._file = None
            self._spans = {}

    def _open(self) -> IO[bytes]:
        # The cache is preferred because the system's temporary folder may live in memory.
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            return tempfile.TemporaryFile(dir=self._folder, buffering=0)
        return tempfile.TemporaryFile(buffering=0)
