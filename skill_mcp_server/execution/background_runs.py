"""Runs code that outlives its call, such as a server."""

import math
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import anyio

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.core.tasks import background_tasks
from skill_mcp_server.execution.plan import RunPlan
from skill_mcp_server.sandbox import process
from skill_mcp_server.sandbox.network.proxy import Proxy
from skill_mcp_server.sandbox.network.servers import Servers

_POLL_SECONDS = 0.05
_SECONDS_TO_PRINT = 3
_SECONDS_TO_LISTEN = 20
# The rest of a greeting, or a failure, often follows at once.
_SECONDS_TO_SETTLE = 0.3


class BackgroundRuns:
    """Lets each caller have a few such runs. They hold none of the slots of other runs."""

    def __init__(self, servers: Servers) -> None:
        self._servers = servers
        self._counts: Counter[str] = Counter()

    @asynccontextmanager
    async def hold(self, caller_id: str) -> AsyncIterator[None]:
        if self._counts[caller_id] >= limits.BACKGROUND_RUNS:
            raise Error(
                f"The limit of {limits.BACKGROUND_RUNS} background jobs is reached. End one with wait_for_job's cancel."
            )
        self._counts[caller_id] += 1
        try:
            yield
        finally:
            self._counts -= Counter([caller_id])

    async def run(self, plan: RunPlan, proxy: Proxy, *, stdin: bytes, progress: Progress) -> process.Finished:
        """Makes the call become a job once the code has started, and returns when it ends or is cancelled."""
        stop = anyio.CancelScope()
        async with AsyncExitStack() as stack:
            address = await self._publish(plan, proxy, stack)
            tasks = await stack.enter_async_context(background_tasks())
            tasks.start_soon(_announce, proxy, address, progress)
            progress.stop = stop.cancel
            stop.deadline = anyio.current_time() + limits.BACKGROUND_SECONDS
            done = await process.run(
                plan.sandbox, plan.command, stdin=stdin, seconds=math.inf, on_output=progress.output.extend, stop=stop
            )
        if anyio.current_time() >= stop.deadline:
            hours = limits.BACKGROUND_SECONDS / 3600
            return done._replace(stopped=f"It was stopped at the limit of {hours:g} hours. Start it again.")
        return done._replace(exit_code=None) if stop.cancel_called else done

    async def _publish(self, plan: RunPlan, proxy: Proxy, stack: AsyncExitStack) -> str:
        """Makes the run's server reachable for as long as `stack` lasts. Returns the words that say where."""
        port = proxy.listens_on
        if port is None:
            return ""
        for_user = not plan.context.caller.remote
        published = self._servers.publish(
            plan.context.private_folder,
            port,
            proxy.connect_to_own_server,
            is_private=proxy.has_own_network,
            for_user=for_user,
        )
        outer_port = await stack.enter_async_context(published)
        words = f"this skill's runs reach it at localhost:{port}"
        return f"{words}, and the user can open http://localhost:{outer_port}" if for_user else words


async def _announce(proxy: Proxy, address: str, progress: Progress) -> None:
    """Answers the call when the code has printed something or, if it has a port, when it listens."""
    port = proxy.listens_on

    async def has_started() -> bool:
        if port:
            return await _is_listening(proxy, port)
        return bool(progress.output)

    with anyio.move_on_after(_SECONDS_TO_LISTEN if port else _SECONDS_TO_PRINT) as patience:
        while not await has_started():  # noqa: ASYNC110
            await anyio.sleep(_POLL_SECONDS)
    await anyio.sleep(_SECONDS_TO_SETTLE)
    status = progress.status
    if port and patience.cancelled_caught:
        progress.report(f"{status}; nothing listens on port {port} yet")
        progress.become_job()
        while not await has_started():  # noqa: ASYNC110
            await anyio.sleep(1)
    progress.report(f"{status}; {address}" if address else status)
    progress.become_job()


async def _is_listening(proxy: Proxy, port: int) -> bool:
    connection = await proxy.connect_to_own_server(port)
    if connection:
        await anyio.aclose_forcefully(connection)
    return connection is not None
