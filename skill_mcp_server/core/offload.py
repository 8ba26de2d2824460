"""Runs blocking work in a thread, except where it has proved quicker than the hand-over to one.

With 200 callers, threads and the event loop trade the GIL at each system call, which halves the loads in a second.
"""

import time
from collections.abc import Callable
from typing import TypeVar

from anyio.to_thread import run_sync

T = TypeVar("T")

_QUICK_SECONDS = 0.001
# Another thread can make quick work seem slow for a while, and in a thread it would seldom seem quick again.
_ALLOWANCE_SECONDS = 0.2


class Offload:
    """Remembers, by key, which work is quick. Work on a slow disk never is, and so stays off the event loop."""

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self._clock = clock
        self._allowances: dict[str, float] = {}
        """How much longer the work of each key may be slow on the event loop, before it goes back to a thread."""

    async def run(self, key: str, work: Callable[[], T]) -> T:
        def timed() -> tuple[T, float]:
            began = self._clock()
            return work(), self._clock() - began

        allowance = self._allowances.pop(key, 0)
        result, seconds = timed() if allowance else await run_sync(timed)
        if seconds < _QUICK_SECONDS:
            self._allowances[key] = _ALLOWANCE_SECONDS
        elif seconds < allowance:
            self._allowances[key] = allowance - seconds
        return result
