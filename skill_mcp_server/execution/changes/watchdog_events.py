"""Hears of changes on macOS and Windows, through watchdog.

Events arrive a little late there. To know that all have, this makes a marker file and waits to hear of that.
"""

import errno
import os
import secrets
import threading

from watchdog import events
from watchdog.observers import Observer

from skill_mcp_server.core.files import TEMPORARY_PREFIX

# A folder counts as modified whenever an entry of it does, which that entry's own event says more exactly.
_WANTED: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileAttribEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
    events.EventsLostEvent,
]
_MARKER_SECONDS = 5
_MOST_PATHS = 100_000


class WatchdogEvents(events.FileSystemEventHandler):
    """Has one watch for the whole tree."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._paths: set[str] = set()
        self._missed_some = False
        self._arrival = threading.Condition()
        self._observer = Observer()
        self._observer.schedule(self, root, recursive=True, event_filter=_WANTED)
        self._observer.start()

    def follow(self, folder: str) -> None:
        """The one watch covers it already."""

    def take(self) -> set[str] | None:
        marker = os.path.join(self._root, TEMPORARY_PREFIX + secrets.token_hex(8))
        with open(marker, "xb"):
            pass
        try:
            with self._arrival:
                if not self._arrival.wait_for(lambda: marker in self._paths or self._missed_some, _MARKER_SECONDS):
                    raise OSError(errno.ETIMEDOUT, "The folder sends no events")
                paths = None if self._missed_some else self._paths
                self._paths = set()
                self._missed_some = False
                return paths
        finally:
            os.unlink(marker)

    def close(self) -> None:
        self._observer.stop()
        self._observer.join()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        with self._arrival:
            if isinstance(event, events.EventsLostEvent) or len(self._paths) > _MOST_PATHS:
                self._missed_some = True
            else:
                self._paths.update(os.fsdecode(path) for path in (event.src_path, event.dest_path) if path)
            self._arrival.notify()
