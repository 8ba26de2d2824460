"""Lets a host's request go ahead of the work that fills the first seconds after a start.

A request makes dozens of system calls. Each hands the GIL to any busy thread, which may then keep it for 5 ms.
"""

import threading

_LONGEST_PAUSE_SECONDS = 0.02


class RightOfWay:
    """Pauses background work from when a request arrives until it is answered, or has proved slow."""

    def __init__(self) -> None:
        self._is_free = threading.Event()
        self._is_free.set()

    def claim(self) -> None:
        self._is_free.clear()

    def release(self) -> None:
        self._is_free.set()

    def give_way(self) -> None:
        """Blocks while a request has the right of way. Background work calls this between its small steps."""
        if not self._is_free.wait(_LONGEST_PAUSE_SECONDS):
            self.release()  # The request may be waiting for this very work, as a search does.
