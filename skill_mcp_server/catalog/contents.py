"""Keeps the text of each version that was served, so that it outlasts a bad edit, and keeps it out of memory."""

import marshal
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO

from skill_mcp_server.core.skill import Content


class Contents:
    """An append-only temporary file of this process's own: nothing to share, and nothing to clean up."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None
        self._spans: dict[str, tuple[int, int]] = {}
        self._lock = threading.Lock()

    def __contains__(self, digest: str) -> bool:
        return digest in self._spans

    def get(self, digest: str) -> Content | None:
        with self._lock:
            if self._file is None or digest not in self._spans:
                return None
            start, length = self._spans[digest]
            self._file.seek(start)
            return Content(*marshal.loads(self._file.read(length)))

    def put(self, digest: str, content: Content) -> None:
        data = marshal.dumps(tuple(content))
        # On a full disk, skills are still served from their own files.
        with self._lock, suppress(OSError):
            if digest not in self._spans:
                self._file = self._file or self._open()
                start = self._file.seek(0, 2)
                if self._file.write(data) == len(data):
                    self._spans[digest] = start, len(data)

    def close(self) -> None:
        with self._lock:
            if self._file:
                self._file.close()
            self._file, self._spans = None, {}

    def _open(self) -> IO[bytes]:
        # The cache is preferred because the system's temporary folder may live in memory.
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            return tempfile.TemporaryFile(dir=self._folder, buffering=0)
        return tempfile.TemporaryFile(buffering=0)
