"""Lets one part hear of a change in another that does not know it."""

from collections.abc import Callable


class Listeners:
    """Holds the functions to call when something has changed."""

    def __init__(self) -> None:
        self._functions: list[Callable[[], None]] = []

    def add(self, function: Callable[[], None]) -> None:
        self._functions.append(function)

    def notify(self) -> None:
        for function in self._functions:
            function()
