"""Hears of changes on Linux, through inotify.

The kernel keeps the events until they are asked for, so this needs no thread and costs nothing during a run.
"""

import errno
import os

from inotify_simple import INotify, flags

# Of the writes through a memory map, only the closing of the file is reported.
_CHANGES = flags.CREATE | flags.MODIFY | flags.CLOSE_WRITE | flags.ATTRIB | flags.DELETE
_MOVES = flags.MOVED_FROM | flags.MOVED_TO
_WANTED = _CHANGES | _MOVES | flags.ONLYDIR | flags.DONT_FOLLOW


class LinuxEvents:
    """Has one watch for each folder."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._inotify = INotify()
        self._folders_by_watch: dict[int, str] = {}

    def follow(self, folder: str) -> None:
        try:
            self._folders_by_watch[self._inotify.add_watch(folder, _WANTED)] = folder
        except OSError as error:
            # Any other error means that the folder cannot be listed either.
            if error.errno in (errno.ENOSPC, errno.ENOMEM):
                raise

    def take(self) -> set[str] | None:
        paths = set()
        missed_some = False
        for event in self._inotify.read(timeout=0):
            folder = self._folders_by_watch.get(event.wd)
            if event.mask & flags.Q_OVERFLOW:
                missed_some = True
            elif event.mask & flags.IGNORED:  # The folder was deleted, and its watch with it.
                self._folders_by_watch.pop(event.wd, None)
                missed_some = missed_some or folder == self._root
            elif folder and event.name:
                paths.add(os.path.join(folder, event.name))
        return None if missed_some else paths

    def close(self) -> None:
        self._inotify.close()
