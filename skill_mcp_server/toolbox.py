"""Which tools there are: those that are listed within the budget, and the one that a name means."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import NamedTuple

from anyio.to_thread import run_sync

from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.core.errors import Error, UnknownSkillError, UnknownToolError
from skill_mcp_server.core.names import SKILL_PREFIX, UPSTREAM_PREFIX, suggestion, tool_name
from skill_mcp_server.core.skill import Json, Skill
from skill_mcp_server.core.text import encodable, quote, shorten
from skill_mcp_server.results.result import Result
from skill_mcp_server.router.call import Call, Effect, Tool
from skill_mcp_server.router.schema_profiles import adapted
from skill_mcp_server.tools import searching
from skill_mcp_server.tools.delegating import DelegationTools
from skill_mcp_server.tools.feedback import FeedbackTools
from skill_mcp_server.tools.instructions import instructions
from skill_mcp_server.tools.jobs import JobTools
from skill_mcp_server.tools.loading import LoadTools
from skill_mcp_server.tools.running import RunTools
from skill_mcp_server.tools.services import Services
from skill_mcp_server.tools.upstreams import UpstreamTools, describe_clash
from skill_mcp_server.tools.workflows import WorkflowTools
from skill_mcp_server.tools.workspace import WorkspaceTools
from skill_mcp_server.upstream.gateway import UpstreamTool

OPTIONAL_TOOLS = {"delegate_skill": "--model", "call_mcp_tool": "--upstream", "report_skill_outcome": "--feedback"}
# The specification's own limit. Some skills run to many times that, and would flood every conversation.
_DESCRIPTION_CHARS = 1024


class Offer(NamedTuple):
    """All that the list of tools depends on, at one moment."""

    snapshot: Snapshot
    upstream: dict[str, UpstreamTool]
    code_reaches_out: bool
    """Some skill can reach the network, a model or an upstream."""


class Toolbox:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._settings = settings = services.settings
        self._loading, self._workflows, self._upstreams = (
            LoadTools(services),
            WorkflowTools(services),
            UpstreamTools(services),
        )
        self._delegating: DelegationTools | None = None
        self.fixed: dict[str, Tool] = {}
        tools = [*searching.SearchTools(services).tools(), *self._loading.tools()]
        if not settings.read_only:
            for family in (RunTools(services), self._workflows, WorkspaceTools(services), JobTools(services)):
                tools += family.tools()
            if services.delegator:
                self._delegating = DelegationTools(
                    services, services.delegator, self._loading, fixed=self.fixed, run_workflow=self._workflows.run
                )
                tools += self._delegating.tools()
            if settings.upstream:
                tools += self._upstreams.tools()
            if settings.feedback:
                tools += FeedbackTools(services).tools()
        self.fixed.update((tool.name, tool) for tool in tools)

    async def resolve(self, call: Call) -> Tool:
        if tool := self.fixed.get(call.name):
            return tool
        if call.name.startswith(UPSTREAM_PREFIX) and (upstream := await self._upstreams.by_full_name(call.name)):
            return self._upstreams.tool_for(upstream)
        if not call.name.startswith(SKILL_PREFIX) and (upstream := await self._upstream_for_bare_name(call)):
            return self._upstreams.tool_for(upstream)
        try:
            return self._skill_tool(call.snapshot.find(call.name, near=call.calling_skill), calling=call.calling_skill)
        except UnknownSkillError:
            raise UnknownToolError(await run_sync(self._unknown, call)) from None

    def offer(self) -> Offer:
        services, settings = self._services, self._settings
        reaches_out = settings.sandbox == "none" or bool(settings.model) or services.grants.any_reaches_out()
        return Offer(services.catalog.snapshot, services.gateway.tools, reaches_out)

    def definitions(self, offer: Offer) -> list[Json]:
        """As MCP lists them. The first time, this blocks until the sandbox has proved itself."""
        snapshot, upstream, reaches_out = offer
        settings, skills = self._settings, snapshot.for_models
        fixed = {
            name: tool
            for name, tool in self.fixed.items()
            if name != "run_skill_code" or self._services.runs_model_code()
        }
        if settings.max_tools is not None and len(fixed) + len(skills) + len(upstream) > settings.max_tools:
            description = searching.describe_search(skills.values(), upstream.values())
            fixed[searching.NAME] = replace(fixed[searching.NAME], description=description)
            pinned = {skill.id for name in settings.pin if (skill := snapshot.lookup(name))}
            skills = {skill_id: skills[skill_id] for skill_id in sorted(pinned & skills.keys())}
            upstream = {name: tool for name, tool in upstream.items() if name in settings.pin}
        tools = [
            *fixed.values(),
            *map(self._skill_tool, skills.values()),
            *map(self._upstreams.tool_for, upstream.values()),
        ]
        return [_definition(tool, settings.schema_profile, code_reaches_out=reaches_out) for tool in tools]

    def instructions(self, snapshot: Snapshot) -> str:
        return instructions(snapshot.for_models.values(), runs_code=not self._settings.read_only)

    async def _upstream_for_bare_name(self, call: Call) -> UpstreamTool | None:
        skill = call.snapshot.lookup(call.name, near=call.calling_skill)
        skill = skill if skill and skill.meta.model_invocable else None
        if skill and self._settings.on_conflict == "skills_first":
            return None
        upstream = await self._upstreams.by_bare_name(call.name)
        if skill and upstream and self._settings.on_conflict == "error":
            raise Error(f"{describe_clash(skill, upstream)} Call one of those two.")
        return upstream

    def _skill_tool(self, skill: Skill, *, calling: Skill | None = None) -> Tool:
        meta = skill.meta
        is_step = calling is not None and calling.meta.kind == "workflow"
        act: Callable[[Call, Skill, Json], Awaitable[Result]] = self._loading.load
        if meta.kind == "workflow" and not self._settings.read_only:
            act = self._workflows.run
        elif self._delegating and (meta.fork or (is_step and meta.kind == "prompt")):
            act = self._delegating.delegate
        loads = act == self._loading.load
        return Tool(
            tool_name(skill.id),
            shorten(meta.description, _DESCRIPTION_CHARS),
            skill.parameters,
            lambda call: act(call, skill, call.arguments),
            effect=Effect.READS if loads else Effect.RUNS_CODE,
            slow=not loads,
            route="skill",
            skill=skill,
        )

    def _unknown(self, call: Call) -> str:
        skills = call.snapshot.for_models
        if call.name.startswith(SKILL_PREFIX):
            hint = suggestion(call.name.removeprefix(SKILL_PREFIX), skills)
        else:
            hint = suggestion(call.name, [*self.fixed, *self._services.gateway.tools, *map(tool_name, skills)])
        if self._settings.read_only:
            hint += " The server is --read-only, and runs nothing."
        elif call.name in OPTIONAL_TOOLS:
            hint = f" It needs the server to be started with {OPTIONAL_TOOLS[call.name]}."
        hint += "".join(
            f" The upstream {name} is down: {why}." for name, why in self._services.gateway.failures().items()
        )
        return f"No tool {quote(call.name)}.{hint or ' Find a skill with search_skills.'}"


def _definition(tool: Tool, profile: str | None, *, code_reaches_out: bool) -> Json:
    schema = adapted(tool.schema, profile) if profile else tool.schema
    definition: Json = {"name": tool.name, "description": encodable(tool.description), "inputSchema": schema}
    if annotations := _annotations(tool, code_reaches_out=code_reaches_out):
        definition["annotations"] = annotations
    if tool.always_load:
        definition["_meta"] = {"anthropic/alwaysLoad": True}
    return definition


def _annotations(tool: Tool, *, code_reaches_out: bool) -> Json:
    """Returns MCP's hints, by which a host decides whether to ask the user before a call."""
    match tool.effect:
        case Effect.READS:
            return {"readOnlyHint": True, "openWorldHint": False}
        case Effect.KEEPS_RECORDS:
            return {"destructiveHint": False, "openWorldHint": False}
        case Effect.CHANGES_FILES:
            return {"destructiveHint": True, "openWorldHint": False}
        case Effect.RUNS_CODE:
            # Even with no grant, code can overwrite the files that the user keeps in the workspace.
            return {"destructiveHint": True, "openWorldHint": code_reaches_out}
        case Effect.UNKNOWN:
            return tool.annotations
