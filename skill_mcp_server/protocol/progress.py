"""Sends a call's status to a client that asked for progress."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from skill_mcp_server.core.progress import Progress
from skill_mcp_server.core.tasks import background_tasks
from skill_mcp_server.protocol.requests import Context

_FIRST_REPORT_SECONDS = 0.25
_REPORT_SECONDS = 1
# Progress must rise with every report. This step is small enough to stay below an upstream's first figure.
_STEP = 2**-10


@asynccontextmanager
async def reporting(context: Context) -> AsyncIterator[Progress]:
    """Yields the progress of one call, and reports it for as long as the block lasts."""
    progress = Progress()
    if (context.meta or {}).get("progress_token") is None:
        yield progress
        return

    reporter = _Reporter(context, progress)
    progress.relay = reporter.relay
    try:
        async with background_tasks() as tasks:
            tasks.start_soon(reporter.report_status)
            yield progress
    finally:
        # The work may go on as a job, but its request is over.
        reporter.is_over = True


class _Reporter:
    def __init__(self, context: Context, progress: Progress) -> None:
        self.is_over = False
        self._context = context
        self._progress = progress
        self._last_value = 0.0
        self._upstream_reports = False

    async def report_status(self) -> None:
        """Repeats the call's status until an upstream reports figures of its own."""
        await anyio.sleep(_FIRST_REPORT_SECONDS)
        while not self._upstream_reports:
            await self._send(self._last_value + _STEP, total=None, message=self._progress.status)
            await anyio.sleep(_REPORT_SECONDS)

    async def relay(self, value: float, total: float | None, message: str | None) -> None:
        self._upstream_reports = True
        if message:
            self._progress.report(message)
        await self._send(value, total=total, message=message)

    async def _send(self, value: float, *, total: float | None, message: str | None) -> None:
        if value > self._last_value and not self.is_over:
            self._last_value = value
            await self._context.session.report_progress(value, total, message)
