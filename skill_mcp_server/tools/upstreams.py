"""Other servers' tools, `call_mcp_tool`, and who gets a bare name that a skill has too."""

from collections.abc import Iterator

from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.config.commands import grant_commands
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.names import loosely, suggestion, tool_name
from skill_mcp_server.core.skill import Skill
from skill_mcp_server.core.text import quote, shorten
from skill_mcp_server.results.result import Result
from skill_mcp_server.router.call import Call, Effect, Tool
from skill_mcp_server.router.schemas import field, takes
from skill_mcp_server.tools.services import Services
from skill_mcp_server.upstream.gateway import UpstreamTool


class UpstreamTools:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._gateway = services.gateway

    def tools(self) -> list[Tool]:
        description = (
            "Call a tool of another MCP server, mcp_<server>_<tool>. search_skills finds them, with their arguments."
        )
        schema = takes({"tool": field("string")}, arguments=field("object"))
        return [Tool("call_mcp_tool", description, schema, self._call_mcp_tool, effect=Effect.UNKNOWN, slow=True)]

    def tool_for(self, upstream: UpstreamTool) -> Tool:
        async def handler(call: Call) -> Result:
            if not self._services.may_use(call, upstream):
                command = grant_commands(self._services.settings, call.chain, "--tool", upstream.name)
                raise Error(
                    f"{call.chain[-1].id} may not call {upstream.name}. The user can allow that with: {command}"
                )
            call.progress(f"Calling {upstream.name}")
            connection = await self._gateway.connection(upstream.server)
            relay = None if call.chain else call.progress.relay
            return await connection.call(
                upstream.bare_name, call.arguments, seconds=self._services.settings.timeout, on_progress=relay
            )

        return Tool(
            upstream.name,
            upstream.description,
            upstream.schema,
            handler,
            effect=Effect.UNKNOWN,
            slow=True,
            route="upstream",
            annotations=upstream.annotations,
        )

    async def by_full_name(self, name: str) -> UpstreamTool | None:
        server = None if name in self._gateway.tools else self._gateway.server_of(name)
        if (
            server
            and (failure := (await self._gateway.connection(server)).failure)
            and not self._gateway.connections[server].is_itself
        ):
            raise Error(f"The upstream {server} is not connected, so nothing was sent: {failure.rstrip('.')}.")
        return self._gateway.tools.get(name)

    async def by_bare_name(self, name: str) -> UpstreamTool | None:
        await self._gateway.settled()
        alike = [tool for tool in self._gateway.tools.values() if loosely(tool.bare_name) == loosely(name)]
        found = [tool for tool in alike if tool.bare_name == name] or alike
        if len(found) > 1:
            raise Error(
                f"Several servers have a tool {quote(name)}. Call one of: {', '.join(tool.name for tool in found)}."
            )
        return found[0] if found else None

    async def _call_mcp_tool(self, call: Call) -> Result:
        name = call.arguments["tool"]
        upstream = await self.by_full_name(name) or await self.by_bare_name(name)
        if upstream is None:
            hint = suggestion(name, self._gateway.tools) or " Find one with search_skills."
            raise Error(f"No upstream tool {quote(name)}.{hint}")
        # Through the router again, so that hooks and the log see the real tool.
        return await call.nested(upstream.name, call.arguments.get("arguments", {}))


def clashes(snapshot: Snapshot, tools: dict[str, UpstreamTool]) -> Iterator[str]:
    for tool in tools.values():
        if (skill := snapshot.lookup(tool.bare_name)) and skill.meta.model_invocable:
            yield describe_clash(skill, tool)


def describe_clash(skill: Skill, tool: UpstreamTool) -> str:
    return (
        f"The name {tool.bare_name} means both {tool_name(skill.id)} ({shorten(skill.meta.description, 150)}) "
        f"and {tool.name} ({shorten(tool.description, 150)})."
    )
