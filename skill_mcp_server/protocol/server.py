"""Puts an MCP server over an app. It serves clients that start with a handshake and those that do not."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import anyio
import mcp_types as types
from mcp.server import apply_extensions
from mcp.server.context import CallNext, HandlerResult
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.models import InitializationOptions
from opentelemetry import trace

from skill_mcp_server import __version__
from skill_mcp_server.app import App
from skill_mcp_server.config.settings import APP_NAME
from skill_mcp_server.core.tasks import background_tasks
from skill_mcp_server.permissions.caller import LOCAL_USER
from skill_mcp_server.protocol.advice import LinkTo, without_request
from skill_mcp_server.protocol.calls import Calls
from skill_mcp_server.protocol.instructions import instructions
from skill_mcp_server.protocol.notifications import Announcer
from skill_mcp_server.protocol.prompts import Prompts
from skill_mcp_server.protocol.requests import CallerOf, Context, QuotaKeyOf
from skill_mcp_server.protocol.resources import Resources
from skill_mcp_server.upkeep import keeping_up


class SkillServer(Server[Any]):
    """Passes each MCP request to the app, with its caller."""

    def __init__(self, app: App, *, announcer: Announcer, caller_of: CallerOf, link_to: LinkTo) -> None:
        self.tools_listed = anyio.Event()
        self._app = app
        self._caller_of = caller_of
        calls = Calls(app, caller_of=caller_of, link_to=link_to)
        prompts = Prompts(app, caller_of=caller_of, explain=partial(without_request, settings=app.settings))
        resources = Resources(app, caller_of=caller_of)
        super().__init__(
            APP_NAME,
            version=__version__,
            description=app.gateway.identity,
            # No tool takes an argument from a header, so there is nothing to look up.
            get_tool_input_schema=lambda _: None,
            on_list_tools=self._list_tools,
            on_call_tool=calls.call_tool,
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
        self.middleware.append(self._add_instructions)

    def create_initialization_options(
        self,
        notification_options: NotificationOptions | None = None,
        experimental_capabilities: dict[str, dict[str, Any]] | None = None,
        extensions: dict[str, dict[str, Any]] | None = None,
    ) -> InitializationOptions:
        """Some transports call this without arguments, which would deny that lists can change."""
        changes = NotificationOptions(prompts_changed=True, resources_changed=True, tools_changed=True)
        return super().create_initialization_options(changes, experimental_capabilities, extensions)

    async def _add_instructions(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        """Tells a client that connects of the skills that its caller has now. The SDK knows only one text for all."""
        result = await call_next(ctx)
        if ctx.method in ("initialize", "server/discover") and isinstance(result, dict):
            skills = self._app.skills_for(self._caller_of(ctx)).for_models.values()
            return result | {"instructions": instructions(skills, runs_code=not self._app.settings.read_only)}
        return result

    async def _list_tools(self, context: Context, params: object) -> types.ListToolsResult:
        definitions = await self._app.tool_definitions(self._caller_of(context))
        self.tools_listed.set()
        return types.ListToolsResult(tools=[types.Tool.model_validate(each) for each in definitions])


@asynccontextmanager
async def serving(
    app: App,
    *,
    caller_of: CallerOf = lambda context: LOCAL_USER,
    quota_key_of: QuotaKeyOf = lambda context: None,
    link_to: LinkTo = lambda page: None,
) -> AsyncIterator[SkillServer]:
    """Yields the server, and keeps the app up to date meanwhile.

    The SDK's lifespan would not do for this, because some transports enter it for every connection.
    """
    announcer = Announcer(app, caller_of=caller_of, quota_key_of=quota_key_of)
    server = SkillServer(app, announcer=announcer, caller_of=caller_of, link_to=link_to)
    async with keeping_up(app, tools_listed=server.tools_listed), background_tasks() as tasks:
        tasks.start_soon(announcer.run)
        yield server
