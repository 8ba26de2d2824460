"""Offers other servers' tools, each under its own name and through `call_mcp_tool`."""

from dataclasses import dataclass
from functools import partial

from anyio.to_thread import run_sync

from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.names import UPSTREAM_PREFIX, loosely, suggestion
from skill_mcp_server.core.text import quote
from skill_mcp_server.permissions.denial import Denial, DeniedError
from skill_mcp_server.permissions.grants import Grants
from skill_mcp_server.permissions.rights import ToolGlob
from skill_mcp_server.results.result import Result
from skill_mcp_server.router.call import Call, Effect, Tool
from skill_mcp_server.router.schemas import field, takes
from skill_mcp_server.upstream.gateway import Gateway, UpstreamTool


@dataclass(frozen=True, kw_only=True)
class UpstreamTools:
    """Finds an upstream's tool by name, and passes calls on to it."""

    gateway: Gateway
    grants: Grants
    timeout: float

    def tools(self) -> list[Tool]:
        return [
            Tool(
                name="call_mcp_tool",
                description="Call a tool of another MCP server, mcp_<server>_<tool>. "
                "search_skills finds them, with their arguments.",
                schema=takes({"tool": field("string")}, arguments=field("object")),
                handler=self._call_mcp_tool,
                effect=Effect.UNKNOWN,
                slow=True,
            )
        ]

    def tool_for(self, upstream: UpstreamTool) -> Tool:
        return Tool(
            name=upstream.name,
            description=upstream.description,
            schema=upstream.schema,
            handler=partial(self._pass_on, upstream),
            effect=Effect.UNKNOWN,
            slow=True,
            route="upstream",
            annotations=upstream.annotations,
        )

    async def usable_in(self, call: Call) -> list[UpstreamTool]:
        """Returns the tools that every skill which led to the call was granted."""
        await self.gateway.settled()
        return await run_sync(self._granted, call, list(tools_in(call.snapshot, self.gateway).values()))

    async def by_full_name(self, name: str, snapshot: Snapshot) -> UpstreamTool | None:
        """Returns the tool called `mcp_<server>_<tool>`, or raises an error if its server is down."""
        if not snapshot.allows(name):
            return None
        server = self.gateway.server_of(name)
        if server and name not in self.gateway.tools:
            connection = await self.gateway.connection(server)
            if connection.failure and not connection.is_itself:
                cause = connection.failure.rstrip(".")
                raise Error(f"The upstream {server} is not connected, so nothing was sent: {cause}.")
        return self.gateway.tools.get(name)

    async def by_bare_name(self, name: str, snapshot: Snapshot) -> UpstreamTool | None:
        """Returns the one tool that has this name on its own server."""
        await self.gateway.settled()
        tools = tools_in(snapshot, self.gateway).values()
        alike = [tool for tool in tools if loosely(tool.bare_name) == loosely(name)]
        exact = [tool for tool in alike if tool.bare_name == name]
        found = exact or alike
        if len(found) > 1:
            names = ", ".join(tool.name for tool in found)
            raise Error(f"Several servers have a tool {quote(name)}. Call one of: {names}.")
        return found[0] if found else None

    async def _call_mcp_tool(self, call: Call) -> Result:
        name = call.arguments["tool"]
        upstream = await self.by_full_name(name, call.snapshot) or await self.by_bare_name(name, call.snapshot)
        if upstream is None:
            hint = suggestion(name, tools_in(call.snapshot, self.gateway)) or " Find one with search_skills."
            if name in self.gateway.tools:
                call.trace.withheld = name
            raise Error(f"No upstream tool {quote(name)}.{hint}")
        # It goes through the router again, so that hooks and the log see the real tool.
        return await call.nested(upstream.name, call.arguments.get("arguments", {}))

    async def _pass_on(self, upstream: UpstreamTool, call: Call) -> Result:
        if call.calling_skill and not await run_sync(self._granted, call, [upstream]):
            evidence = f"{call.calling_skill.id} may not call {upstream.name}."
            reason = "It tried to call this tool of another MCP server."
            missing = (ToolGlob(upstream.name),)
            raise DeniedError(Denial(skills=call.chain, missing=missing, evidence=evidence, reason=reason))
        call.progress.report(f"Calling {upstream.name}")
        connection = await self.gateway.connection(upstream.server)
        # One step's progress would pass for that of the whole workflow.
        relay = None if call.chain else call.progress.relay
        return await connection.call(upstream.bare_name, call.arguments, seconds=self.timeout, on_progress=relay)

    def _granted(self, call: Call, tools: list[UpstreamTool]) -> list[UpstreamTool]:
        self.grants.read_store()
        once = call.take_allowed_once()
        return [tool for tool in tools if self.grants.allow_tool(call.chain, [tool.name, tool.bare_name], once=once)]


def tools_in(snapshot: Snapshot, gateway: Gateway) -> dict[str, UpstreamTool]:
    """Returns the upstream tools of the caller whose view `snapshot` is."""
    if not snapshot.denied:
        return gateway.tools
    return {name: tool for name, tool in gateway.tools.items() if snapshot.allows(name)}


def failures_in(snapshot: Snapshot, gateway: Gateway) -> dict[str, str]:
    """Returns why each upstream is down, but for those that are kept from the caller as a whole."""
    return {name: cause for name, cause in gateway.failures().items() if snapshot.allows(f"{UPSTREAM_PREFIX}{name}_")}
