"""Runs slow work apart from its call, so that it can go on as a job when the call has to answer."""

import logging
from collections.abc import Awaitable, Callable

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from skill_mcp_server.core import limits
from skill_mcp_server.results.result import Result
from skill_mcp_server.router.call import Call
from skill_mcp_server.state.jobs import Job, Jobs

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.25
_TICKS_FOR_EACH_BEAT = 8
_STOPPED = "What it had done by then is not undone."


def still_running(job: Job, status: str) -> Result:
    return Result(f"job: {job.handle}\nStill running ({status}). Call wait_for_job with this job for its result.")


class BackgroundJob:
    def __init__(self, call: Call, jobs: Jobs, tasks: TaskGroup) -> None:
        self._call = call
        self._jobs = jobs
        self._tasks = tasks
        self._scope = anyio.CancelScope()
        self._done = anyio.Event()
        self._result = Result()

    async def run(self, work: Callable[[], Awaitable[Result]]) -> Result:
        self._tasks.start_soon(self._work, work)
        try:
            with anyio.move_on_after(limits.JOB_AFTER_SECONDS):
                await self._done.wait()
                return self._result
            job = await run_sync(self._jobs.create, self._call.caller.id, self._call.progress.status)
        except BaseException:
            self._scope.cancel()
            raise
        self._tasks.start_soon(self._attend, job)
        return still_running(job, self._call.progress.status)

    async def _work(self, work: Callable[[], Awaitable[Result]]) -> None:
        result = None
        try:
            with self._scope:
                result = await work()
        finally:
            ending = (
                "The job was cancelled." if self._scope.cancel_called else "The job failed: the server was stopped."
            )
            self._result = result or Result(" ".join([ending, _STOPPED, *self._call.progress.done.values()]), ok=False)
            self._done.set()

    async def _attend(self, job: Job) -> None:
        ticks = 0
        try:
            while not self._done.is_set():
                with anyio.move_on_after(_TICK_SECONDS):
                    await self._done.wait()
                ticks += 1
                if await run_sync(self._check_in, job, ticks % _TICKS_FOR_EACH_BEAT == 0):
                    self._scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):
                await self._done.wait()
                try:
                    await run_sync(job.finish, self._result)
                except OSError as error:
                    logger.error("The result of job %s could not be saved: %s", job.handle, error)

    def _check_in(self, job: Job, beat: bool) -> bool:
        """Whether someone wants the job cancelled."""
        try:
            if beat:
                job.beat(self._call.progress.status)
            return job.cancel_requested()
        except OSError:
            return False
