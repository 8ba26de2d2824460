"""Defines how a task of several steps talks to the person who started it."""

from typing import Protocol


class Dialogue(Protocol):
    """Is what a face provides, so that each step is shown as it happens, even if a later one fails."""

    def say(self, text: str) -> None:
        """Shows what was done, or what to do next."""

    def remark(self, text: str) -> None:
        """Shows a warning or an aside, which is no part of the result."""

    def confirm(self, question: str) -> bool:
        """Returns the person's answer, or False if nobody is there to ask."""
