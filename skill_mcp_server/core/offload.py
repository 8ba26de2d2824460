"""Keeps blocking work off the event loop, except where the hop to a thread would cost the loop more than the work."""

import time
from collections.abc import Callable, Hashable
from typing import TypeVar

from anyio.to_thread import run_sync

T = TypeVar("T")

# Under load, a thread and the loop trade the GIL at every system call, which takes about this long for one hop.
QUICK_SECONDS = 0.001
# Another thread can make quick work seem slow for a while, and in a thread it would seldom seem quick again.
PATIENCE_SECONDS = 0.2
_MOST_REMEMBERED = 50_000


class Offload:
    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self._clock = clock
        self._patience: dict[Hashable, float] = {}

    async def run(self, key: Hashable, work: Callable[[], T]) -> T:
        """In a thread the first time, and whenever the work of that `key` has been slow for long, as on a slow disk."""

        def timed() -> T:
            began = self._clock()
            try:
                return work()
            finally:
                self._charge(key, self._clock() - began)

        return timed() if self._patience.get(key, 0) > 0 else await run_sync(timed)

    def _charge(self, key: Hashable, seconds: float) -> None:
        if len(self._patience) >= _MOST_REMEMBERED:
            self._patience.clear()
        left = self._patience.get(key, PATIENCE_SECONDS) - seconds
        self._patience[key] = PATIENCE_SECONDS if seconds < QUICK_SECONDS else left
