"""`wait_for_job`."""

import anyio
from anyio.to_thread import run_sync

from skill_mcp_server.core import limits
from skill_mcp_server.results.result import Result
from skill_mcp_server.router.background_jobs import still_running
from skill_mcp_server.router.call import Call, Effect, Tool
from skill_mcp_server.router.schemas import field, takes
from skill_mcp_server.tools.services import Services

# The job may be running in another process, which can only be seen through its folder.
_POLL_SECONDS = 0.1


class JobTools:
    def __init__(self, services: Services) -> None:
        self._jobs = services.jobs

    def tools(self) -> list[Tool]:
        description = "Wait for the result of work that answered `job: <handle>`, or cancel it."
        schema = takes({"job": field("string", "The handle.")}, cancel=field("boolean"))
        return [Tool("wait_for_job", description, schema, self._wait, effect=Effect.KEEPS_RECORDS)]

    async def _wait(self, call: Call) -> Result:
        job = await run_sync(self._jobs.find, call.arguments["job"].removeprefix("job:").strip(), call.caller.id)
        if call.arguments.get("cancel"):
            await run_sync(job.request_cancel)
        with anyio.move_on_after(limits.JOB_AFTER_SECONDS):
            while (result := await run_sync(job.result)) is None:
                call.progress(await run_sync(job.status))
                await anyio.sleep(_POLL_SECONDS)
            return result
        return still_running(job, call.progress.status)
