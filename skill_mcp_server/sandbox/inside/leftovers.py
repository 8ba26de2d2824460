"""Decides what becomes of the processes that a command leaves running when it exits."""

import os
import time

TYPE_CHECKING = False  # Every run would pay for importing `typing`.
if TYPE_CHECKING:
    from collections.abc import Callable

_STDERR = 2
_POLL_SECONDS = 0.05
# A browser's helpers, or a server that was just killed, need a moment to exit.
_POLLS_OF_GRACE = 6
_NOTICE = (
    b"\nA process that it started was still running, and was ended with it. "
    b"To keep one running, such as a server, call again with background=true, and with its port.\n"
)


def deal_with_leftovers(has_leftovers: "Callable[[], bool]", *, waits_for_all: bool) -> None:
    """Waits for them all, or else says that there are some. The caller then ends whatever is left."""
    polls = 0
    while has_leftovers():
        if polls == _POLLS_OF_GRACE and not waits_for_all:
            os.write(_STDERR, _NOTICE)
            return
        polls += 1
        time.sleep(_POLL_SECONDS)
