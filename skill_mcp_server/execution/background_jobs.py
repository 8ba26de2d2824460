"""Runs slow work apart from its call, so that it can go on as a job when the call has to answer."""

import logging
from collections.abc import Awaitable, Callable

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from skill_mcp_server.core import limits
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.permissions.caller import Caller
from skill_mcp_server.results.result import Result
from skill_mcp_server.state.jobs import Job, Jobs

logger = logging.getLogger(__name__)

_CANCEL_POLL_SECONDS = 0.25
_HEARTBEAT_SECONDS = 2
_THREADS = 4

Work = Callable[[], Awaitable[Result]]


def still_running(job: Job, status: str) -> Result:
    return Result(f"job: {job.handle}\nStill running ({status}). Call wait_for_job with this job for its result.")


def stopped(cause: str, progress: Progress) -> Result:
    """Returns the failure of work that was ended from outside, with what it had done."""
    return Result(" ".join([cause, "What it had done by then is not undone.", *progress.done.values()]), ok=False)


class BackgroundJobs:
    """Turns work into a job if it takes longer than a host would wait."""

    def __init__(self, jobs: Jobs, tasks: TaskGroup) -> None:
        self._jobs = jobs
        self._tasks = tasks
        # With threads of their own, heartbeats go on when other calls hold all the shared ones.
        self._threads = anyio.CapacityLimiter(_THREADS)

    async def run(self, work: Work, *, caller: Caller, progress: Progress) -> Result:
        """Returns the work's result, or the handle of its job."""
        task = _Task(progress)
        self._tasks.start_soon(task.run, work)
        try:
            with anyio.move_on_after(limits.JOB_AFTER_SECONDS):
                await task.done.wait()
                return task.result
            job = await run_sync(self._jobs.create, caller.id, progress.status, limiter=self._threads)
        except BaseException:
            task.scope.cancel()
            raise
        self._tasks.start_soon(task.report_to, job, self._threads)
        return still_running(job, progress.status)


class _Task:
    def __init__(self, progress: Progress) -> None:
        self.scope = anyio.CancelScope()
        self.done = anyio.Event()
        self.result = Result()
        self._progress = progress

    async def run(self, work: Work) -> None:
        result = None
        try:
            with self.scope:
                result = await work()
        finally:
            cause = "The job was cancelled." if self.scope.cancel_called else "The job failed: the server was stopped."
            self.result = result or stopped(cause, self._progress)
            self.done.set()

    async def report_to(self, job: Job, threads: anyio.CapacityLimiter) -> None:
        """Keeps the job's heartbeat going and obeys a cancel, both through its folder, and saves the result there."""
        last_beat = anyio.current_time()
        try:
            while not self.done.is_set():
                with anyio.move_on_after(_CANCEL_POLL_SECONDS):
                    await self.done.wait()
                try:
                    if anyio.current_time() - last_beat >= _HEARTBEAT_SECONDS:
                        last_beat = anyio.current_time()
                        await run_sync(job.beat, self._progress.status, limiter=threads)
                    if await run_sync(job.cancel_requested, limiter=threads):
                        self.scope.cancel()
                except OSError:
                    continue  # A full disk must not end the work.
        finally:
            with anyio.CancelScope(shield=True):
                await self.done.wait()
                try:
                    await run_sync(job.finish, self.result, limiter=threads)
                except Exception as error:
                    logger.error("The result of job %s could not be saved: %s", job.handle, error)
