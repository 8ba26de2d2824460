"""Keeps something in step with a changing input, in a thread of its own."""

import threading
from collections.abc import Callable, Iterator

# A step that takes longer, such as a download, is not worth holding up the server's exit for.
_CLOSING_SECONDS = 5


class BackgroundSync:
    """Runs `catch_up` in a thread whenever the input may have changed. Changes made during a run share the next one.

    `catch_up` yields between its steps, with the number of items that it has left. Whatever it raises ends only that
    run, and goes to `on_failure`.
    """

    def __init__(
        self, name: str, catch_up: Callable[[], Iterator[int]], *, on_failure: Callable[[BaseException], None]
    ) -> None:
        self.remaining = 0
        """The number of items that the current run has left."""
        self._catch_up = catch_up
        self._on_failure = on_failure
        self._condition = threading.Condition()
        # Each refresh counts as a new version of the input.
        self._latest_version = 0
        self._synced_version = 0
        self._started = False
        self._stopping = False
        self._thread = threading.Thread(target=self._work, name=name, daemon=True)

    def refresh(self) -> None:
        """Notes that the input may have changed."""
        with self._condition:
            if not self._started:
                self._thread.start()
                self._started = True
            self._latest_version += 1
            self._condition.notify_all()

    def wait(self, timeout: float | None = None) -> bool:
        """Blocks until it has caught up with the input as it is now, or is closed. Returns False on a timeout."""
        with self._condition:
            if not self._started:
                self.refresh()
            version = self._latest_version
            return self._condition.wait_for(lambda: self._synced_version >= version or self._stopping, timeout)

    def close(self) -> None:
        with self._condition:
            self._stopping = True
            self._condition.notify_all()
        if self._thread.is_alive():
            self._thread.join(_CLOSING_SECONDS)

    def _work(self) -> None:
        while True:
            with self._condition:
                self._condition.wait_for(lambda: self._latest_version > self._synced_version or self._stopping)
                version = self._latest_version
            if self._stopping:
                return

            try:
                for remaining in self._catch_up():
                    self.remaining = remaining
                    if self._stopping:
                        return
            except BaseException as error:  # If this thread ended, everyone who waits for it would hang.
                self._on_failure(error)

            with self._condition:
                self._synced_version = version
                self.remaining = 0
                self._condition.notify_all()
