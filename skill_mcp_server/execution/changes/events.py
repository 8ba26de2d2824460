"""Defines how the operating system tells of changes in a folder."""

from typing import Protocol


class Events(Protocol):
    """Collects the paths at which something happened. Its methods raise `OSError` if it cannot be relied on."""

    def follow(self, folder: str) -> None:
        """Makes sure that changes directly in `folder` are heard of from now on."""

    def take(self) -> set[str] | None:
        """Returns every path that was touched from the last call until now, or None if some were missed."""

    def close(self) -> None:
        """Stops listening."""
