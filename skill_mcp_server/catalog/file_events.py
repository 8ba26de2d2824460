"""Collects file-system events for a changing set of folders, with watchdog."""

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
_WANTED_EVENTS: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileDeletedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileAttribEvent,
    events.DirCreatedEvent,
    events.DirDeletedEvent,
    events.DirMovedEvent,
    events.DirAttribEvent,
    events.EventsLostEvent,
]
# Each tree costs a thread.
_MOST_TREES = 200
# On these, a change made by another machine sends no event.
_SILENT_FILE_SYSTEMS = re.compile(
    r"nfs\d?|cifs|smb\w*|9p|virtiofs|vboxsf|fakeowner|drvfs|ceph|lustre|fuse\.(?!.*overlay).+"
)
_INOTIFY_LOGGER = "watchdog.observers.inotify"


class EventsUnavailableError(Exception):
    """Events cannot be relied on, so the sources must be polled."""


class _OutOfWatchesFilter(logging.Filter):
    """Catches the log record that is watchdog's only sign of having no watch left for a new folder."""

    def __init__(self, on_failure: Callable[[str], None]) -> None:
        super().__init__()
        self._on_failure = on_failure

    def filter(self, record: logging.LogRecord) -> bool:
        if not str(record.msg).startswith("Unable to"):
            return True
        self._on_failure(record.getMessage())
        return False


class FileEvents(events.FileSystemEventHandler):
    """Watches folder trees and gathers the paths that change. It calls `wake` from another thread after each."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._lock = threading.Lock()
        self._watches: dict[str, ObservedWatch] = {}
        self._changed_paths: set[str] = set()
        self._events_lost = False
        self._unreliable_trees: set[str] = set()
        self._failure: str | None = None
        # watchdog warns when it has lost track of a folder, which `take_unreliable_trees` makes up for.
        warnings.filterwarnings("ignore", "Callback with id", RuntimeWarning)
        self._log_filter = _OutOfWatchesFilter(self._fail)
        logging.getLogger(_INOTIFY_LOGGER).addFilter(self._log_filter)
        self._observer = Observer()
        self._observer.start()

    def watch_only(self, trees: Iterable[str], *, renew: Iterable[str] = ()) -> bool:
        """Watches `trees` and no others, and those in `renew` afresh.

        Returns whether any watch is new, and so may have missed events.
        """
        if self._failure:
            raise EventsUnavailableError(self._failure)
        wanted = _outermost(trees)
        if len(wanted) > _MOST_TREES:
            raise EventsUnavailableError(f"more than {_MOST_TREES} separate folders are linked in")

        kept = set(wanted) - set(renew)
        for tree in self._watches.keys() - kept:
            with suppress(KeyError):
                self._observer.unschedule(self._watches.pop(tree))

        watches_before = len(self._watches)
        for tree in wanted:
            if tree not in self._watches:
                self._watch(tree)
        return len(self._watches) > watches_before

    def take_changed_paths(self) -> set[str] | None:
        """Returns the paths that changed since the last call, or None if events were lost."""
        with self._lock:
            changed = self._changed_paths
            self._changed_paths = set()
            if self._events_lost:
                self._events_lost = False
                return None
            return changed

    def take_unreliable_trees(self) -> set[str]:
        """Returns the trees whose folders changed since the last call. After quick moves, watchdog may miss some."""
        with self._lock:
            trees = self._unreliable_trees
            self._unreliable_trees = set()
            return trees

    def close(self) -> None:
        logging.getLogger(_INOTIFY_LOGGER).removeFilter(self._log_filter)
        self._observer.stop()
        self._observer.join()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        paths = []
        # An editor's atomic save names the real file only as the destination.
        for raw_path in (event.src_path, event.dest_path):
            path = os.fsdecode(raw_path or "")
            if path and not self._is_in_tool_folder(path):
                paths.append(path)
        if not paths:
            return

        with self._lock:
            if event.is_directory and not isinstance(event, events.DirAttribEvent):
                self._unreliable_trees.update(self._trees_holding(paths[0]))
            if isinstance(event, events.EventsLostEvent):
                self._events_lost = True
            else:
                self._changed_paths.update(paths)
        self._wake()

    def _trees_holding(self, path: str) -> list[str]:
        trees = list(self._watches)  # It is copied because the watcher's thread may change it.
        return [tree for tree in trees if inside(path, tree)]

    def _is_in_tool_folder(self, path: str) -> bool:
        for tree in list(self._watches):
            if inside(path, tree):
                names = path[len(tree) :].split(os.sep)
                return any(map(is_tool_folder, names))
        return False

    def _watch(self, tree: str) -> None:
        file_system = file_system_of(tree)
        if _SILENT_FILE_SYSTEMS.fullmatch(file_system):
            raise EventsUnavailableError(f"{tree} is on {file_system}, which may send no events")
        try:
            self._watches[tree] = self._observer.schedule(self, tree, recursive=True, event_filter=_WANTED_EVENTS)
        except (FileNotFoundError, NotADirectoryError):
            return  # It has gone since the scan, which its anchor will show.
        except OSError as error:
            raise EventsUnavailableError(str(error)) from None

    def _fail(self, cause: str) -> None:
        self._failure = cause
        self._wake()


def file_system_of(path: str, *, table: str = "/proc/self/mounts") -> str:
    """Returns the type of the file system that `path` is on, or an empty text if the mount table does not say."""
    types_by_mount_point = {}
    try:
        with open(table, encoding="utf-8", errors="replace") as lines:
            for line in lines:
                _device, escaped_mount_point, file_system, *_options = line.split()
                mount_point = escaped_mount_point.replace(r"\040", " ")
                if inside(path, mount_point):
                    types_by_mount_point[mount_point] = file_system
    except OSError:
        return ""
    if not types_by_mount_point:
        return ""
    deepest = max(types_by_mount_point, key=len)
    return types_by_mount_point[deepest]


def _outermost(trees: Iterable[str]) -> list[str]:
    """Returns the trees that lie in no other."""
    outermost: list[str] = []
    # With the separator added, each folder sorts directly before those below it.
    for tree in sorted(trees, key=lambda path: path + os.sep):
        if not outermost or not inside(tree, outermost[-1]):
            outermost.append(tree)
    return outermost
