"""Work that catches up with a changing input, in a thread of its own."""

import threading
from collections.abc import Callable, Iterator

# A step that takes longer, such as a download, is not worth holding up the server's exit for.
_CLOSING_SECONDS = 5


class BackgroundSync:
    def __init__(self, name: str, catch_up: Callable[[], Iterator[int]]) -> None:
        """`catch_up` yields between its steps, with the number of items that it has left."""
        self.remaining = 0
        self._catch_up = catch_up
        self._state = threading.Condition()
        self._wanted = self._reached = 0
        self._stopping = False
        self._thread = threading.Thread(target=self._work, name=name, daemon=True)

    def refresh(self) -> None:
        """Notes that the input may have changed."""
        with self._state:
            if not self._wanted:
                self._thread.start()
            self._wanted += 1
            self._state.notify_all()

    def wait(self, timeout: float | None = None) -> bool:
        """Blocks until it has caught up with the input as it is now, and says whether it has."""
        with self._state:
            if not self._wanted:
                self.refresh()
            wanted = self._wanted
            return self._state.wait_for(lambda: self._reached >= wanted or self._stopping, timeout)

    def close(self) -> None:
        with self._state:
            self._stopping = True
            self._state.notify_all()
        if self._thread.is_alive():
            self._thread.join(_CLOSING_SECONDS)

    def _work(self) -> None:
        while True:
            with self._state:
                self._state.wait_for(lambda: self._wanted > self._reached or self._stopping)
                wanted = self._wanted
            if self._stopping:
                return
            for self.remaining in self._catch_up():  # noqa: B020
                if self._stopping:
                    return
            with self._state:
                self._reached, self.remaining = wanted, 0
                self._state.notify_all()
