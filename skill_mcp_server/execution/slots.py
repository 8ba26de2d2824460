"""Limits how many runs there are at once and how many wait, and shares those among the callers."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

import anyio

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error


class _Waiter(NamedTuple):
    caller_id: str
    admitted: anyio.Event


class Slots:
    """Lets a few runs go at once, makes more wait, and refuses the rest.

    A caller's first run does not wait for other callers' runs, which may all be asleep. A slot that comes free goes to
    whoever has the fewest.
    """

    def __init__(self) -> None:
        self._running: Counter[str] = Counter()
        self._waiting: list[_Waiter] = []

    @asynccontextmanager
    async def hold(self, caller_id: str) -> AsyncIterator[None]:
        own_waiters = [waiter for waiter in self._waiting if waiter.caller_id == caller_id]
        if len(own_waiters) >= limits.RUNS_WAITING:
            raise Error(f"The limit of {limits.RUNS_WAITING} waiting runs is reached. Try again when some have ended.")
        waiter = _Waiter(caller_id, anyio.Event())
        self._waiting.append(waiter)
        self._admit()
        try:
            if not waiter.admitted.is_set():
                await waiter.admitted.wait()
            yield
        finally:
            if waiter.admitted.is_set():
                self._running -= Counter([caller_id])
                self._admit()
            else:
                self._waiting.remove(waiter)

    def _admit(self) -> None:
        while self._waiting:
            waiter = min(self._waiting, key=lambda waiter: self._running[waiter.caller_id])
            limit = limits.RUNS_AT_ONCE if self._running[waiter.caller_id] else limits.RUNS_OF_ALL_CALLERS
            if self._running.total() >= limit:
                return
            self._waiting.remove(waiter)
            self._running[waiter.caller_id] += 1
            waiter.admitted.set()
