"""Keeps a library current: by events where they can be had, else by polling, and by fetching git sources."""

import logging
import os
import stat
import threading
import time
from collections.abc import Callable

from skill_mcp_server.catalog.catalog import Catalog
from skill_mcp_server.core.files import stamp_of
from skill_mcp_server.core.paths import real

logger = logging.getLogger(__name__)

# A reload waits for a pause in the events, so that it sees whole files and a whole checkout.
_QUIET_SECONDS = 0.06
_LONGEST_WAIT_SECONDS = 2
_TICK_SECONDS = 1
# Polling sleeps this many times as long as a pass took, which bounds its share of a core.
_POLL_REST = 10


class Watcher:
    """`on_change` is called from the watcher's threads, after the library has a new snapshot."""

    def __init__(self, catalog: Catalog, *, mode: str, refresh: float, on_change: Callable[[], None]) -> None:
        self._catalog = catalog
        self._mode = mode
        self._refresh = refresh
        self._on_change = on_change
        self._wake = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="watcher", daemon=True)
        self._identities: dict[str, object] = {}

    def start(self) -> None:
        if self._mode != "off":
            self._thread.start()
        if self._refresh and self._catalog.remotes:
            threading.Thread(target=self._fetch, name="git", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join()

    def _watch(self) -> None:
        if self._mode == "auto":
            from skill_mcp_server.catalog.file_events import EventsUnavailableError

            try:
                self._follow_events()
            except EventsUnavailableError as cause:
                logger.warning("Polling for changes, because file events are not available: %s", cause)
        rest = 0.0
        while not self._stopping.wait(rest):
            began = time.monotonic()
            self._reload(None)
            rest = max(_TICK_SECONDS, (time.monotonic() - began) * _POLL_REST)

    def _follow_events(self) -> None:
        from skill_mcp_server.catalog.file_events import Events

        events = Events(self._wake.set)
        try:
            doubted: set[str] = set()
            while not self._stopping.is_set():
                moved = self._moved_anchors()
                renewed = events.follow(
                    self._catalog.snapshot.trees, renew={*doubted, *(str(real(path)) for path in moved)}
                )
                doubted = set()
                if moved or renewed:
                    self._reload(None)
                elif self._wake.wait(_TICK_SECONDS):
                    self._settle()
                    self._reload(events.take())
                else:  # Watching a large tree anew takes a while, so it waits for a quiet moment.
                    doubted = events.doubted()
        finally:
            events.close()

    def _settle(self) -> None:
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        self._wake.clear()
        while not self._stopping.wait(_QUIET_SECONDS) and self._wake.is_set() and time.monotonic() < deadline:
            self._wake.clear()

    def _moved_anchors(self) -> list[str]:
        """Those that lead elsewhere than at the last look. A new one counts, as it may have moved since its scan."""
        before, self._identities = self._identities, {path: _identity(path) for path in self._catalog.anchors}
        return [path for path, identity in self._identities.items() if before.get(path, ...) != identity]

    def _fetch(self) -> None:
        # The first fetch is at once, since the checkout may be days old.
        while not self._stopping.is_set():
            for error in self._catalog.update_remotes():
                logger.warning("%s Its last checkout stays in service.", error)
            self._reload(set())
            self._stopping.wait(self._refresh)

    def _reload(self, changed: set[str] | None) -> None:
        try:
            if not self._stopping.is_set() and self._catalog.reload(changed):
                self._on_change()
        except Exception as error:  # A watcher that died would leave every later edit unseen.
            logger.error("The skills could not be reloaded: %r", error)


def _identity(path: str) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISDIR(status.st_mode) else (status.st_ino, stamp_of(status))
