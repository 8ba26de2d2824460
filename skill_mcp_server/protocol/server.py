"""The MCP server over an app, for clients of both generations."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import anyio
import mcp_types as types
from mcp.server import apply_extensions
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.models import InitializationOptions
from mcp.shared.exceptions import MCPError
from opentelemetry import trace

from skill_mcp_server import __version__
from skill_mcp_server.app import App
from skill_mcp_server.config.settings import APP_NAME
from skill_mcp_server.core.errors import UnknownToolError
from skill_mcp_server.protocol.notifications import Announcer
from skill_mcp_server.protocol.prompts import CallerOf, Prompts
from skill_mcp_server.protocol.resources import Resources
from skill_mcp_server.router.call import Progress
from skill_mcp_server.router.presentation import to_wire

_FIRST_PROGRESS_SECONDS = 0.25
_PROGRESS_SECONDS = 1
# Small enough to stay below an upstream's first figure.
_TICK = 2**-10


class SkillServer(Server[Any]):
    def __init__(self, app: App, announcer: Announcer, caller_of: CallerOf) -> None:
        self._app = app
        self._caller_of = caller_of
        prompts, resources = Prompts(app, caller_of), Resources(app.catalog)
        super().__init__(
            APP_NAME,
            version=__version__,
            description=app.gateway.identity,
            instructions=app.toolbox.instructions(app.catalog.snapshot),
            # No tool takes an argument from a header, so there is nothing to look up.
            get_tool_input_schema=lambda _: None,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_prompts=prompts.list_prompts,
            on_get_prompt=prompts.get_prompt,
            on_completion=prompts.complete,
            on_list_resources=resources.list_resources,
            on_list_resource_templates=resources.list_templates,
            on_read_resource=resources.read,
            on_subscriptions_listen=announcer.listen,
        )
        self.add_notification_handler("notifications/initialized", types.NotificationParams, announcer.attend)
        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            self.middleware = []  # The SDK's spans would go nowhere, and still cost time.
        apply_extensions(self, [resources.extension])
        app.on_change.append(self._renew_instructions)

    def _renew_instructions(self) -> None:
        """Clients that connect from now on are told of the skills that there are now."""
        self.instructions = self._app.toolbox.instructions(self._app.catalog.snapshot)

    def create_initialization_options(
        self,
        notification_options: NotificationOptions | None = None,
        experimental_capabilities: dict[str, dict[str, Any]] | None = None,
        extensions: dict[str, dict[str, Any]] | None = None,
    ) -> InitializationOptions:
        """Some transports call this without arguments, which would deny that lists can change."""
        changes = NotificationOptions(prompts_changed=True, resources_changed=True, tools_changed=True)
        return super().create_initialization_options(changes, experimental_capabilities, extensions)

    async def _list_tools(self, context: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[types.Tool.model_validate(each) for each in await self._app.tool_definitions()]
        )

    async def _call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        async with _reporting(context) as progress:
            try:
                result = await self._app.call(
                    params.name, params.arguments or {}, caller=self._caller_of(context), progress=progress
                )
                return types.CallToolResult.model_validate(to_wire(result))
            except UnknownToolError as error:
                message = str(error)
        raise MCPError(types.INVALID_PARAMS, message)


@asynccontextmanager
async def serving(app: App, caller_of: CallerOf = lambda _: None) -> AsyncIterator[SkillServer]:
    """The app runs once, outside the server's lifespan, which some transports enter for every connection."""
    announcer = Announcer(app)
    async with app.running(live=True), anyio.create_task_group() as tasks:
        tasks.start_soon(announcer.run)
        yield SkillServer(app, announcer, caller_of)
        tasks.cancel_scope.cancel()


@asynccontextmanager
async def _reporting(context: ServerRequestContext[Any]) -> AsyncIterator[Progress]:
    progress = Progress()
    if (context.meta or {}).get("progress_token") is None:
        yield progress
        return

    sent, relaying = 0.0, False

    async def send(value: float, total: float | None, message: str | None) -> None:
        nonlocal sent
        # Progress must rise, also where an upstream's figures take over from the server's own.
        if progress.relay and value > sent:
            sent = value
            await context.session.report_progress(value, total, message)

    async def relay(value: float, total: float | None, message: str | None) -> None:
        nonlocal relaying
        relaying = True
        progress(message or progress.status)
        await send(value, total, message)

    async def tick() -> None:
        await anyio.sleep(_FIRST_PROGRESS_SECONDS)
        while not relaying:
            await send(sent + _TICK, None, progress.status)
            await anyio.sleep(_PROGRESS_SECONDS)

    progress.relay = relay
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(tick)
            yield progress
            tasks.cancel_scope.cancel()
    finally:
        progress.relay = None  # The work may go on as a job, but its request is over.
