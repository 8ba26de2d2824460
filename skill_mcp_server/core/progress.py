"""Says what a call is doing while it runs."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager

Relay = Callable[[float, float | None, str | None], Awaitable[None]]
"""Takes the progress so far, the total and a message, as MCP reports them."""


class Progress:
    """Holds the status of one call. Setting it never waits for a client."""

    def __init__(self) -> None:
        self.status = "Working"
        self.done: dict[str, str] = {}
        """What each unfinished workflow or delegation has done so far, for whoever stops it."""
        self.relay: Relay | None = None
        """Passes an upstream's own progress on, if the client asked for progress."""
        self.output = bytearray()
        """What the running code has printed, less what has been passed on."""
        self.become_job: Callable[[], None] = lambda: None
        """Makes the call answer with a job's handle now, while the work goes on."""
        self.stop: Callable[[], None] | None = None
        """Ends the work so that it still gives its result, if it can do that."""

    def report(self, status: str) -> None:
        self.status = status

    def announce(self, status: str) -> None:
        """Reports a download, which is the one step slow enough for a terminal to show."""
        self.report(status)

    def report_install(self, packages: Iterable[str]) -> None:
        self.announce(f"Installing {', '.join(packages)}")

    @contextmanager
    def installing(self, packages: Iterable[str]) -> Iterator[None]:
        """Reports a download in the middle of other work."""
        before = self.status
        self.report_install(packages)
        try:
            yield
        finally:
            self.status = before
