"""Runs slow work apart from its call, so that it can go on as a job when the call has to answer."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from skill_mcp_server.core import limits
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.permissions.caller import Caller
from skill_mcp_server.permissions.masking import Mask
from skill_mcp_server.results.result import Result
from skill_mcp_server.state.jobs import Job, Jobs

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.2
"""How often a job saves its output, and looks for a cancel."""

_HEARTBEAT_SECONDS = 2
_THREADS = 4

Work = Callable[[], Awaitable[Result]]


def still_running(job: Job) -> Result:
    """Returns the job's status, and what it has printed since the last look. It reads and writes files."""
    text = (
        f"job: {job.handle}\nStill running ({job.status()}). Call wait_for_job with this job for its result, "
        "with seconds=0 for its output so far, or with cancel."
    )
    return Result(text, log=job.take_output())


def stopped(cause: str, progress: Progress) -> Result:
    """Returns the failure of work that was ended from outside, with what it had done."""
    return Result(" ".join([cause, "What it had done by then is not undone.", *progress.done.values()]), ok=False)


class BackgroundJobs:
    """Turns work into a job if it asks for that, or takes longer than a host would wait."""

    def __init__(self, jobs: Jobs, tasks: TaskGroup, mask_for: Callable[[Caller], Mask]) -> None:
        self._jobs = jobs
        self._tasks = tasks
        self._mask_for = mask_for
        # With threads of their own, heartbeats go on when other calls hold all the shared ones.
        self._threads = anyio.CapacityLimiter(_THREADS)

    async def run(self, work: Work, *, caller: Caller, progress: Progress) -> Result | Job:
        """Returns the work's result, or its job."""
        task = _Task(progress, mask=self._mask_for(caller), threads=self._threads)
        self._tasks.start_soon(task.run, work)
        try:
            with anyio.move_on_after(limits.JOB_AFTER_SECONDS) as waiting:
                progress.become_job = waiting.cancel
                await task.done.wait()
                return task.result
            job = await run_sync(self._jobs.create, caller.id, progress.status, limiter=self._threads)
            with suppress(OSError):
                await task.save_output(job)
        except BaseException:
            task.scope.cancel()
            raise
        self._tasks.start_soon(task.report_to, job)
        return job


class _Task:
    """Carries out one piece of work, and reports on it once it has become a job."""

    def __init__(self, progress: Progress, *, mask: Mask, threads: anyio.CapacityLimiter) -> None:
        self.scope = anyio.CancelScope()
        self.done = anyio.Event()
        self.result = Result()
        self._progress = progress
        self._mask = mask
        self._threads = threads
        self._held_bytes = 0

    async def run(self, work: Work) -> None:
        result = None
        try:
            with self.scope:
                result = await work()
        finally:
            cause = "The job was cancelled." if self.scope.cancel_called else "The job failed: the server was stopped."
            self.result = result or stopped(cause, self._progress)
            self.done.set()

    async def save_output(self, job: Job) -> None:
        """Holds back a line while it is still growing, because half of a secret would not be masked."""
        output = self._progress.output
        has_grown = len(output) != self._held_bytes
        end = output.rfind(b"\n") + 1 if has_grown else len(output)
        data = bytes(output[:end])
        del output[:end]
        self._held_bytes = len(output)
        if data:
            await run_sync(lambda: job.add_output(self._mask(data.decode(errors="replace"))), limiter=self._threads)

    async def report_to(self, job: Job) -> None:
        """Keeps the job's heartbeat going and obeys a cancel, both through its folder, and saves the result there."""
        last_beat, last_status = anyio.current_time(), ""
        try:
            while not self.done.is_set():
                with anyio.move_on_after(POLL_SECONDS):
                    await self.done.wait()
                with suppress(OSError):  # A full disk must not end the work.
                    if await run_sync(job.cancel_requested, limiter=self._threads):
                        self._stop()
                    if anyio.current_time() - last_beat >= _HEARTBEAT_SECONDS or last_status != self._progress.status:
                        last_beat, last_status = anyio.current_time(), self._progress.status
                        await run_sync(job.beat, last_status, limiter=self._threads)
                    await self.save_output(job)
        finally:
            with anyio.CancelScope(shield=True):
                await self.done.wait()
                try:
                    await run_sync(job.finish, self.result, limiter=self._threads)
                except Exception as error:
                    logger.error("The result of job %s could not be saved: %s", job.handle, error)

    def _stop(self) -> None:
        """Lets the work end by itself if it can, because it then still gives its result."""
        if self._progress.stop:
            self._progress.stop()
        else:
            self.scope.cancel()
