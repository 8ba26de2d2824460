"""Remembers the state of every file below one folder, so as to say which have changed."""

import errno
import logging
import os
import stat
import sys
import threading
from collections import deque
from pathlib import Path

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import reason
from skill_mcp_server.core.files import TEMPORARY_PREFIX, inode_of, is_tool_folder, stamp_of
from skill_mcp_server.core.paths import is_link_status
from skill_mcp_server.execution.changes.events import Events
from skill_mcp_server.permissions.obeyed_files import IN_GIT_FOLDER, marks_a_project

logger = logging.getLogger(__name__)

SMALL_FOLDER_ENTRIES = 200
"""Up to this size, looking at every file is as quick as listening for events."""

Entries = dict[str, int | None]
"""For each name in one folder, a hash of the file's stamp, or None for a folder."""


def open_events(root: str) -> Events:
    # Each works on its own systems only. Importing either takes over 10 ms, and a small folder needs neither.
    if sys.platform == "linux":
        from skill_mcp_server.execution.changes.linux_events import LinuxEvents  # noqa: PLC0415

        return LinuxEvents(root)
    else:  # noqa: RET505
        from skill_mcp_server.execution.changes.watchdog_events import WatchdogEvents  # noqa: PLC0415

        return WatchdogEvents(root)


class FolderIndex:
    """Follows one writable folder. It scans a large one once, and from then on looks only where events point.

    Where there are no events to be had, it scans every time, which is slower and just as right.
    """

    def __init__(self, root: Path, *, ignored: frozenset[str]) -> None:
        self.root = root
        self.projects_version = object()
        """It is replaced whenever an obeyed file may have appeared, or been replaced."""
        self._top = str(root)
        self._ignored = ignored
        self._lock = threading.Lock()
        self._folders: dict[str, Entries] = {}
        self._unlisted: set[str] = set()
        """The folders that were too many, or too deep, to look into."""
        self._marks: dict[str, int] = {}
        self._records: dict[object, set[str]] = {}
        self._events: Events | None = None
        self._events_failed = False
        self._root_inode: int | None = None

    @property
    def is_complete(self) -> bool:
        return not self._unlisted

    def marks(self) -> dict[str, int]:
        """Returns the paths, such as `app/.git`, that show a folder to be a project, each with its inode."""
        with self._lock:
            return dict(self._marks)

    def start_record(self, owner: object) -> None:
        with self._lock:
            self._update()
            self._records[owner] = set()

    def end_record(self, owner: object) -> set[str]:
        """Returns the files and links that were made or changed since `start_record`. Some may be gone again."""
        with self._lock:
            try:
                self._update()
            finally:
                changed = self._records.pop(owner)
            return changed

    def close(self) -> None:
        with self._lock:
            self._stop_events()

    def _update(self) -> None:
        inode = inode_of(self._top)
        if inode != self._root_inode:  # Events would still come from the folder that had this name before.
            self._root_inode = inode
            self._stop_events()
        try:
            self._catch_up()
        except OSError as error:
            logger.warning("Each run now scans all of %s, because it has no file events: %s", self._top, reason(error))
            self._stop_events()
            self._events_failed = True
            self._scan(self._top)

    def _catch_up(self) -> None:
        if self._events is None:
            if not self._events_failed:
                if self._scan_if_small():
                    return
                self._events = open_events(self._top)
            self._scan(self._top)  # This also starts to follow each folder.
            return

        paths = self._events.take()
        if paths is None or self._top not in self._folders:
            self._scan(self._top)
            return
        scanned: set[str] = set()
        for path in sorted(paths, key=len):  # A folder comes before what is in it.
            if os.path.dirname(path) not in scanned:
                self._look_at(path, scanned)

    def _look_at(self, path: str, scanned: set[str]) -> None:
        folder, name = os.path.split(path)
        if folder not in self._folders:
            return
        try:
            status = os.lstat(path)
        except OSError:
            self._remove(folder, name)
            return
        if self._note(folder, name, status):
            self._scan(path, scanned)

    def _scan_if_small(self) -> bool:
        """Compares everything and returns True, or gives up as soon as the folder turns out to be large."""
        waiting = [self._top]
        seen = 0
        while waiting and seen <= SMALL_FOLDER_ENTRIES:
            folder = waiting.pop()
            waiting += self._compare(folder)
            seen += len(self._folders.get(folder, ()))
        return seen <= SMALL_FOLDER_ENTRIES

    def _scan(self, top: str, scanned: set[str] | None = None) -> None:
        """Compares all that is below `top`, shallowest first, and adds the folders to `scanned`."""
        waiting = deque([top])
        seen = 0
        while waiting:
            folder = waiting.popleft()
            if scanned is not None:
                scanned.add(folder)
            if seen > limits.FOLLOWED_ENTRIES:
                self._forget(folder)
                self._unlisted.add(folder)
                continue
            waiting += self._compare(folder)
            seen += len(self._folders.get(folder, ()))

    def _compare(self, folder: str) -> list[str]:
        """Brings the entries of one folder up to date, and returns the folders in it."""
        if self._events:
            self._events.follow(folder)
        try:
            found = _list(folder)
        except OSError as error:
            self._forget(folder)
            if error.errno == errno.ENAMETOOLONG:
                self._unlisted.add(folder)
            return []

        # What is first seen in a folder that was passed over need not be new.
        quietly = folder in self._unlisted
        self._unlisted.discard(folder)
        entries = self._folders.setdefault(folder, {})
        for name in entries.keys() - found.keys():
            self._remove(folder, name)
        subfolders = []
        for name, status in found.items():
            if self._note(folder, name, status, quietly=quietly):
                subfolders.append(os.path.join(folder, name))
        if quietly:
            self._unlisted.update(subfolders)
        return subfolders

    def _note(self, folder: str, name: str, status: os.stat_result, *, quietly: bool = False) -> bool:
        """Remembers one entry, and says whether it is a folder to look into."""
        is_folder = stat.S_ISDIR(status.st_mode) and not is_link_status(status)
        state = None if is_folder else hash(stamp_of(status))
        entries = self._folders[folder]
        path = os.path.join(folder, name)
        is_same_mark = self._marks.get(path, status.st_ino) == status.st_ino
        if name in entries and entries[name] == state and is_same_mark:
            return is_folder

        self._remove(folder, name)
        if path in self._ignored or not _matters(folder, name, is_folder=is_folder):
            return False
        entries[name] = state
        if marks_a_project(name):
            self._marks[path] = status.st_ino
        if marks_a_project(name) or marks_a_project(os.path.basename(folder)):
            self.projects_version = object()
        if not is_folder and not quietly:
            for record in self._records.values():
                record.add(path)
        return is_folder

    def _remove(self, folder: str, name: str) -> None:
        if name in self._folders[folder]:
            del self._folders[folder][name]
            self._marks.pop(os.path.join(folder, name), None)
            self._forget(os.path.join(folder, name))

    def _forget(self, top: str) -> None:
        """Drops all that is known to be below `top`."""
        waiting = [top]
        while waiting:
            folder = waiting.pop()
            self._unlisted.discard(folder)
            for name, state in self._folders.pop(folder, {}).items():
                path = os.path.join(folder, name)
                self._marks.pop(path, None)
                if state is None:
                    waiting.append(path)

    def _stop_events(self) -> None:
        if self._events:
            self._events.close()
        self._events = None


def _matters(folder: str, name: str, *, is_folder: bool) -> bool:
    """Leaves out what tools keep for themselves. Of a `.git` folder, that is all but what git obeys."""
    if os.path.basename(folder) == ".git":
        return name in IN_GIT_FOLDER and name != "modules"  # That one holds whole repositories.
    if is_folder:
        return name == ".git" or not is_tool_folder(name)
    return not name.startswith(TEMPORARY_PREFIX)


def _list(folder: str) -> dict[str, os.stat_result]:
    found = {}
    with os.scandir(folder) as listing:
        for entry in listing:
            try:
                # On Windows, the times that come with the listing may be out of date.
                found[entry.name] = os.lstat(entry.path)
            except FileNotFoundError:
                continue
    return found
