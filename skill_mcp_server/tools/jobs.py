"""Defines `wait_for_job`, which collects the result of work that outlasted its call."""

import math
from dataclasses import dataclass

import anyio
from anyio.to_thread import run_sync

from skill_mcp_server.core import limits
from skill_mcp_server.execution.background_jobs import POLL_SECONDS, still_running
from skill_mcp_server.results.result import Result
from skill_mcp_server.router.call import Call, Effect, Tool
from skill_mcp_server.router.schemas import field, takes
from skill_mcp_server.state.jobs import Jobs

# The job may be running in another process, which can only be seen through its folder.
_POLL_SECONDS = 0.1


@dataclass(frozen=True, kw_only=True)
class JobTools:
    """Waits for a caller's own jobs, and cancels them."""

    jobs: Jobs

    def tools(self) -> list[Tool]:
        return [
            Tool(
                name="wait_for_job",
                description="Wait for the result of work that answered `job: <handle>`, or cancel it. "
                "While it runs, this gives its new output.",
                schema=takes(
                    {"job": field("string", "The handle.")},
                    cancel=field("boolean"),
                    seconds=field("number", f"How long to wait. Default and limit: {limits.JOB_AFTER_SECONDS}."),
                ),
                handler=self._wait,
                effect=Effect.KEEPS_RECORDS,
            )
        ]

    async def _wait(self, call: Call) -> Result:
        handle = call.arguments["job"].removeprefix("job:").strip()
        job = await run_sync(self.jobs.find, handle, call.caller.id)
        seconds = min(call.arguments.get("seconds", math.inf), limits.JOB_AFTER_SECONDS)
        if call.arguments.get("cancel"):
            await run_sync(job.request_cancel)
            seconds = limits.JOB_AFTER_SECONDS
        # Even the shortest look lets the job save what it has just printed.
        deadline = anyio.current_time() + max(seconds, 2 * POLL_SECONDS)
        while (result := await run_sync(job.result)) is None:
            if anyio.current_time() >= deadline:
                return await run_sync(still_running, job)
            call.progress.report(await run_sync(job.status))
            await anyio.sleep(_POLL_SECONDS)
        return result
