"""File-system events for a changing set of folders, from watchdog."""

import logging
import os
import re
import threading
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from skill_mcp_server.core.files import is_tool_folder
from skill_mcp_server.core.paths import inside

# Opening and closing are left out: they fire on the server's own reads.
_WANTED: list[type[events.FileSystemEvent]] = [
    *(events.FileCreatedEvent, events.FileDeletedEvent, events.FileModifiedEvent, events.FileMovedEvent),
    *(events.DirCreatedEvent, events.DirDeletedEvent, events.DirMovedEvent),
    *(events.FileAttribEvent, events.DirAttribEvent, events.EventsLostEvent),
]
# Each tree costs a thread.
_MOST_TREES = 200
# On these, a change made by another machine sends no event.
_SILENT_FILE_SYSTEMS = re.compile(
    r"nfs\d?|cifs|smb\w*|9p|virtiofs|vboxsf|fakeowner|drvfs|ceph|lustre|fuse\.(?!.*overlay).+"
)


class EventsUnavailableError(Exception):
    """Events cannot be relied on, so the sources must be polled."""


class _Exhaustion(logging.Filter):
    """watchdog's only word on running out of watches for a new folder is a log record."""

    def __init__(self, notify: Callable[[str], None]) -> None:
        super().__init__()
        self._notify = notify

    def filter(self, record: logging.LogRecord) -> bool:
        if not str(record.msg).startswith("Unable to"):
            return True
        self._notify(record.getMessage())
        return False


class Events(events.FileSystemEventHandler):
    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._lock = threading.Lock()
        self._changed: set[str] | None = set()
        self._failure: str | None = None
        self._watches: dict[str, ObservedWatch] = {}
        self._doubted: set[str] = set()
        # It warns when it has lost track of a folder, which `doubted` makes up for.
        warnings.filterwarnings("ignore", "Callback with id", RuntimeWarning)
        self._exhaustion = _Exhaustion(self._fail)
        logging.getLogger("watchdog.observers.inotify").addFilter(self._exhaustion)
        self._observer = Observer()
        self._observer.start()

    def follow(self, trees: Iterable[str], *, renew: Iterable[str] = ()) -> bool:
        """Watches just `trees`, those in `renew` anew. Returns whether any watch is new, and may have missed events."""
        if self._failure:
            raise EventsUnavailableError(self._failure)
        wanted: list[str] = []
        for tree in sorted(trees, key=lambda path: path + os.sep):
            if not wanted or not inside(tree, wanted[-1]):
                wanted.append(tree)
        if len(wanted) > _MOST_TREES:
            raise EventsUnavailableError(f"more than {_MOST_TREES} separate folders are linked in")
        for tree in self._watches.keys() - (set(wanted) - set(renew)):
            with suppress(KeyError):
                self._observer.unschedule(self._watches.pop(tree))
        new = [tree for tree in wanted if tree not in self._watches]
        for tree in new:
            self._watch(tree)
        return any(tree in self._watches for tree in new)

    def take(self) -> set[str] | None:
        """The paths changed since the last call, or None if events were lost."""
        with self._lock:
            changed, self._changed = self._changed, set()
        return changed

    def doubted(self) -> set[str]:
        """The trees whose folders changed since the last call. After quick moves, watchdog may no longer see some."""
        with self._lock:
            doubted, self._doubted = self._doubted, set()
        return doubted

    def close(self) -> None:
        logging.getLogger("watchdog.observers.inotify").removeFilter(self._exhaustion)
        self._observer.stop()
        self._observer.join()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        # An editor's atomic save names the real file only as the destination.
        paths = [os.fsdecode(path) for path in (event.src_path, event.dest_path) if path]
        paths = [path for path in paths if self._matters(path)]
        if not paths:
            return
        with self._lock:
            if event.is_directory and not isinstance(event, events.DirAttribEvent):
                self._doubted.update(tree for tree in list(self._watches) if inside(paths[0], tree))
            if isinstance(event, events.EventsLostEvent):
                self._changed = None
            elif self._changed is not None:
                self._changed.update(paths)
        self._wake()

    def _matters(self, path: str) -> bool:
        tree = next((tree for tree in list(self._watches) if inside(path, tree)), None)
        return tree is None or not any(map(is_tool_folder, path[len(tree) :].split(os.sep)))

    def _watch(self, tree: str) -> None:
        if _SILENT_FILE_SYSTEMS.fullmatch(kind := file_system_of(tree)):
            raise EventsUnavailableError(f"{tree} is on {kind}, which may send no events")
        try:
            self._watches[tree] = self._observer.schedule(self, tree, recursive=True, event_filter=_WANTED)
        except (FileNotFoundError, NotADirectoryError):
            return  # Gone since the scan, which its anchor will show.
        except OSError as error:
            raise EventsUnavailableError(str(error)) from None

    def _fail(self, cause: str) -> None:
        self._failure = cause
        self._wake()


def file_system_of(path: str, *, table: str = "/proc/self/mounts") -> str:
    try:
        with open(table, encoding="utf-8", errors="replace") as lines:
            mounts = {fields[1].replace(r"\040", " "): fields[2] for fields in map(str.split, lines)}
    except OSError:
        return ""
    return mounts.get(max((point for point in mounts if inside(path, point)), key=len, default=""), "")
