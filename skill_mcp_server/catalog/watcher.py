"""Keeps the catalog current: by file events where they can be had, else by polling, and by fetching git sources."""

import logging
import os
import stat
import threading
import time
from collections.abc import Callable
from contextlib import closing

from skill_mcp_server.catalog.catalog import Catalog
from skill_mcp_server.core.files import stamp_of
from skill_mcp_server.core.paths import real

logger = logging.getLogger(__name__)

# A reload waits for a pause in the events, so that it sees whole files and a whole checkout.
_QUIET_SECONDS = 0.06
_LONGEST_WAIT_SECONDS = 2
_TICK_SECONDS = 1
# Polling sleeps this many times as long as a pass took, which bounds its share of a core.
_POLL_REST_FACTOR = 10


class Watcher:
    """Reloads the catalog when its sources change, and then calls `on_change` from one of its own threads.

    `mode` is "auto", "poll" or "off". `refresh` is the number of seconds between fetches of git sources, or 0 for none.
    """

    def __init__(
        self,
        catalog: Catalog,
        *,
        mode: str,
        refresh: float,
        on_change: Callable[[], None],
        on_fetched: Callable[[], None] = lambda: None,
    ) -> None:
        self._on_fetched = on_fetched
        self._catalog = catalog
        self._mode = mode
        self._refresh = refresh
        self._on_change = on_change
        self._wake = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="watcher", daemon=True)
        self._anchor_identities: dict[str, object] = {}

    def start(self) -> None:
        if self._mode != "off":
            self._thread.start()
        if self._refresh and self._catalog.remotes:
            threading.Thread(target=self._fetch_remotes, name="git", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join()

    def _watch(self) -> None:
        if self._mode == "auto":
            self._follow_events()
        self._poll()

    def _follow_events(self) -> None:
        """Reloads on file events, until the watcher stops or events turn out not to be available."""
        # Importing watchdog takes 17 ms.
        from skill_mcp_server.catalog.file_events import EventsUnavailableError, FileEvents  # noqa: PLC0415

        try:
            with closing(FileEvents(self._wake.set)) as events:
                trees_to_renew: set[str] = set()
                while not self._stopping.is_set():
                    moved_anchors = self._moved_anchors()
                    for anchor in moved_anchors:
                        trees_to_renew.add(str(real(anchor)))
                    has_new_watch = events.watch_only(self._catalog.snapshot.trees, renew=trees_to_renew)
                    trees_to_renew = set()

                    if moved_anchors or has_new_watch:
                        self._reload(changed=None)
                    elif self._wake.wait(_TICK_SECONDS):
                        self._wait_for_a_pause()
                        self._reload(changed=events.take_changed_paths())
                    else:
                        # Watching a large tree afresh takes a while, so it waits for this quiet moment.
                        trees_to_renew = events.take_unreliable_trees()
        except EventsUnavailableError as cause:
            logger.warning("Polling for changes, because file events are not available: %s", cause)

    def _poll(self) -> None:
        while not self._stopping.is_set():
            began = time.monotonic()
            self._reload(changed=None)
            seconds = time.monotonic() - began
            self._stopping.wait(max(_TICK_SECONDS, seconds * _POLL_REST_FACTOR))

    def _wait_for_a_pause(self) -> None:
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        while True:
            self._wake.clear()
            if self._stopping.wait(_QUIET_SECONDS):
                return
            more_events = self._wake.is_set()
            if not more_events or time.monotonic() >= deadline:
                return

    def _moved_anchors(self) -> list[str]:
        """Returns the anchors that lead elsewhere than at the last look."""
        before = self._anchor_identities
        self._anchor_identities = {}
        moved = []
        for anchor in self._catalog.anchors:
            identity = _identity(anchor)
            self._anchor_identities[anchor] = identity
            # A new anchor counts, as it may have moved since its scan.
            if anchor not in before or before[anchor] != identity:
                moved.append(anchor)
        return moved

    def _fetch_remotes(self) -> None:
        # The first fetch is at once, since the checkout may be days old.
        while not self._stopping.is_set():
            for error in self._catalog.update_remotes():
                logger.warning("%s Its last checkout stays in service.", error)
            self._reload(changed=set())
            self._on_fetched()
            self._stopping.wait(self._refresh)

    def _reload(self, *, changed: set[str] | None) -> None:
        if self._stopping.is_set():
            return
        try:
            if self._catalog.reload(changed):
                self._on_change()
        except Exception as error:  # A watcher that died would leave every later edit unseen.
            logger.error("The skills could not be reloaded: %r", error)


def _identity(path: str) -> object:
    """Returns a value that changes when `path` leads to another folder, or to another version of a file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    if stat.S_ISDIR(status.st_mode):
        return status.st_dev, status.st_ino
    return status.st_ino, stamp_of(status)
