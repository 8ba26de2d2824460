"""Keeps the index of each folder that runs have lately written to."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from skill_mcp_server.execution.changes.folder_index import FolderIndex

_IDLE_SECONDS = 600
_CHECK_SECONDS = 60
_MOST_KEPT = 32


class Indexes:
    """Gives out one index for each folder. An idle one is dropped, because it holds memory and watches."""

    def __init__(self, *, ignored: Iterable[Path]) -> None:
        self._ignored = frozenset(map(str, ignored))
        self._lock = threading.Lock()
        self._indexes: dict[Path, FolderIndex] = {}
        self._users: dict[Path, int] = {}
        self._last_used: dict[Path, float] = {}

    @contextmanager
    def using(self, folder: Path) -> Iterator[FolderIndex]:
        with self._lock:
            if folder not in self._indexes:
                self._indexes[folder] = FolderIndex(folder, ignored=self._ignored)
            self._users[folder] = self._users.get(folder, 0) + 1
            index = self._indexes[folder]
        try:
            yield index
        finally:
            with self._lock:
                self._users[folder] -= 1
                self._last_used[folder] = time.monotonic()
            self._drop_unused(idle_seconds=_IDLE_SECONDS)

    async def drop_idle_ones(self) -> None:
        """Drops each index once it has idled too long, and all of them when this is cancelled."""
        try:
            while True:
                await anyio.sleep(_CHECK_SECONDS)
                await run_sync(lambda: self._drop_unused(idle_seconds=_IDLE_SECONDS))
        finally:
            self._drop_unused(idle_seconds=0)

    def _drop_unused(self, *, idle_seconds: float) -> None:
        with self._lock:
            for folder, used_at in sorted(self._last_used.items(), key=lambda item: item[1]):
                is_due = time.monotonic() - used_at >= idle_seconds or len(self._indexes) > _MOST_KEPT
                if is_due and not self._users[folder]:
                    self._indexes.pop(folder).close()
                    del self._users[folder], self._last_used[folder]
