"""Keeps the store in step with a changing set of documents, in the background, and answers from it."""

import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from skill_mcp_server.search.document import Documents

if TYPE_CHECKING:
    from skill_mcp_server.search.store import Store

logger = logging.getLogger(__name__)

# Well inside the minute after which hosts give up on a call.
_PATIENCE_SECONDS = 25


class Hits(NamedTuple):
    keys: list[str]
    unindexed: int
    """Documents that a first build has not reached yet."""


class SearchIndex:
    def __init__(self, folder: Path, feed: Callable[[], Documents]) -> None:
        self._folder = folder
        self._feed = feed
        self._store: Store | None = None
        self._state = threading.Condition()
        self._wanted = self._reached = self._unindexed = 0
        self._damaged = self._stopping = False
        self._thread = threading.Thread(target=self._work, name="index", daemon=True)

    def refresh(self, *, damaged: bool = False) -> None:
        """Notes that the documents may have changed."""
        with self._state:
            if not self._wanted:
                self._thread.start()
            self._wanted += 1
            self._damaged |= damaged
            self._state.notify_all()

    def wait(self, timeout: float | None = None) -> None:
        """Blocks until the index holds the documents as they are now."""
        with self._state:
            if not self._wanted:
                self.refresh()
            wanted = self._wanted
            self._state.wait_for(lambda: self._reached >= wanted or self._stopping, timeout)

    def search(self, text: str, *, categories: list[str], limit: int) -> Hits:
        try:
            return self._search(text, categories, limit)
        except BaseException as error:
            _raise_unless_damage(error)
        self.refresh(damaged=True)
        return self._search(text, categories, limit)

    def close(self) -> None:
        with self._state:
            self._stopping = True
            self._state.notify_all()
        if self._thread.is_alive():
            self._thread.join()

    def _search(self, text: str, categories: list[str], limit: int) -> Hits:
        self.wait(_PATIENCE_SECONDS)
        return Hits(self._store.search(text, categories, limit) if self._store else [], self._unindexed)

    def _work(self) -> None:
        from skill_mcp_server.search.store import Store

        store = self._store = Store(self._folder)
        while True:
            with self._state:
                self._state.wait_for(lambda: self._wanted > self._reached or self._stopping)
                wanted, damaged, self._damaged = self._wanted, self._damaged, False
            if self._stopping:
                return
            self._update(store, first_attempt=int(damaged))
            with self._state:
                self._reached = wanted
                self._state.notify_all()

    def _update(self, store: "Store", *, first_attempt: int) -> None:
        """Tries the index as it is, then a new one, then one in memory."""
        for attempt in range(first_attempt, 3):
            try:
                if attempt:
                    store.discard(for_good=attempt == 2)
                for self._unindexed in store.update(self._feed()):  # noqa: B020
                    if self._stopping:
                        break
                return
            except BaseException as error:
                _raise_unless_damage(error)
                logger.warning("The search index cannot be used, and is built again: %s", error)


def _raise_unless_damage(error: BaseException) -> None:
    # A damaged index makes tantivy panic, and a panic is no `Exception`.
    if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
        raise error
