"""Limits how many runs there are at once, and how many wait."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error


class Slots:
    """Lets a few runs go at once, makes more wait, and refuses the rest."""

    def __init__(self) -> None:
        self._running = anyio.Semaphore(limits.RUNS_AT_ONCE, fast_acquire=True)
        self._present = 0

    @asynccontextmanager
    async def hold(self) -> AsyncIterator[None]:
        if self._present >= limits.RUNS_AT_ONCE + limits.RUNS_WAITING:
            raise Error(f"The limit of {limits.RUNS_WAITING} waiting runs is reached. Try again when some have ended.")
        self._present += 1
        try:
            async with self._running:
                yield
        finally:
            self._present -= 1
