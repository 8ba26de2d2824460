"""Knows which tools there are: those that are listed within the budget, and the one that a name means."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from anyio.to_thread import run_sync

from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import Error, UnknownSkillError, UnknownToolError
from skill_mcp_server.core.names import SKILL_PREFIX, UPSTREAM_PREFIX, suggestion
from skill_mcp_server.core.skill import Json, Skill
from skill_mcp_server.core.text import encodable, quote, shorten
from skill_mcp_server.execution.chosen_sandbox import ChosenSandbox
from skill_mcp_server.permissions.grants import Grants
from skill_mcp_server.router.call import Call, Effect, Tool
from skill_mcp_server.router.schema_profiles import adapted, with_plain_top
from skill_mcp_server.tools import searching
from skill_mcp_server.tools.delegating import DelegationTools
from skill_mcp_server.tools.loading import LoadTools
from skill_mcp_server.tools.upstreams import UpstreamTools, failures_in, tools_in
from skill_mcp_server.tools.workflows import WorkflowTools
from skill_mcp_server.upstream.gateway import Gateway, UpstreamTool

OPTIONAL_TOOLS = {"delegate_skill": "--model", "call_mcp_tool": "--upstream", "report_skill_outcome": "--feedback"}
"""The fixed tools that exist only with a flag, and that flag."""

# This is the specification's own limit. Some skills run to many times that, and would flood every conversation.
_DESCRIPTION_CHARS = 1024


class ToolListInputs(NamedTuple):
    """Holds all that the list of tools depends on, at one moment."""

    snapshot: Snapshot
    upstream: dict[str, UpstreamTool]
    code_reaches_out: bool
    """Some skill can reach the network, a model or an upstream."""
    sandbox_is_missing: bool


@dataclass(frozen=True, kw_only=True)
class Toolbox:
    """Puts the fixed tools, a tool for each skill, and the upstreams' tools under one set of names."""

    settings: Settings
    fixed: Mapping[str, Tool]
    gateway: Gateway
    grants: Grants
    sandbox: ChosenSandbox
    loading: LoadTools
    workflows: WorkflowTools
    delegation: DelegationTools | None
    upstreams: UpstreamTools

    async def resolve(self, call: Call) -> Tool:
        """Returns the tool that the call names, whether or not it is listed."""
        if tool := self.fixed.get(call.name):
            return tool
        if upstream := await self._upstream_tool(call):
            return self.upstreams.tool_for(upstream)
        try:
            skill = call.snapshot.find_tool(call.name, near=call.calling_skill)
        except UnknownSkillError:
            if call.name in self.gateway.tools:
                call.trace.withheld = call.name
            raise UnknownToolError(await run_sync(self._describe_unknown, call)) from None
        return self._skill_tool(skill, call.snapshot, calling_skill=call.calling_skill)

    def inputs(self, snapshot: Snapshot) -> ToolListInputs:
        reaches_out = self.settings.sandbox == "none" or bool(self.settings.model) or self.grants.any_reaches_out()
        return ToolListInputs(
            snapshot=snapshot,
            upstream=tools_in(snapshot, self.gateway),
            code_reaches_out=reaches_out,
            sandbox_is_missing=self.sandbox.is_missing,
        )

    def definitions(self, inputs: ToolListInputs) -> list[Json]:
        """Returns the tools as MCP lists them. The first time, this may block until the sandbox has been probed."""
        fixed = dict(self.fixed)
        if not self.sandbox.runs_model_code(is_missing=inputs.sandbox_is_missing):
            fixed.pop("run_skill_code", None)
        skills = list(inputs.snapshot.for_models.values())
        upstream = list(inputs.upstream.values())

        budget = self.settings.max_tools
        if budget is not None and len(fixed) + len(skills) + len(upstream) > budget:
            description = searching.describe_search(skills, upstream)
            fixed[searching.NAME] = replace(fixed[searching.NAME], description=description)
            pinned_ids = self._pinned_ids(inputs.snapshot)
            skills = [skill for skill in skills if skill.id in pinned_ids]
            upstream = [tool for tool in upstream if tool.name in self.settings.pin]

        tools = list(fixed.values())
        tools += [self._skill_tool(skill, inputs.snapshot) for skill in skills]
        tools += [self.upstreams.tool_for(tool) for tool in upstream]
        return [self._definition(tool, code_reaches_out=inputs.code_reaches_out) for tool in tools]

    def clashes(self, snapshot: Snapshot) -> Iterator[str]:
        """Yields a sentence for each bare name that means both a skill and an upstream's tool."""
        for tool in self.gateway.tools.values():
            skill = snapshot.lookup(tool.bare_name)
            if skill and skill.meta.model_invocable:
                yield _describe_clash(skill, tool, snapshot)

    def _pinned_ids(self, snapshot: Snapshot) -> set[str]:
        skills = [snapshot.lookup(name) for name in self.settings.pin]
        return {skill.id for skill in skills if skill}

    async def _upstream_tool(self, call: Call) -> UpstreamTool | None:
        if call.name.startswith(SKILL_PREFIX):
            return None
        if call.name.startswith(UPSTREAM_PREFIX) and (
            tool := await self.upstreams.by_full_name(call.name, call.snapshot)
        ):
            return tool

        # The name has no prefix, so it may mean a skill as well.
        skill = call.snapshot.lookup(call.name, near=call.calling_skill)
        if skill is None or not skill.meta.model_invocable:
            return await self.upstreams.by_bare_name(call.name, call.snapshot)
        if self.settings.on_conflict == "skills_first":
            return None
        tool = await self.upstreams.by_bare_name(call.name, call.snapshot)
        if tool and self.settings.on_conflict == "error":
            raise Error(f"{_describe_clash(skill, tool, call.snapshot)} Call one of those two.")
        return tool

    def _skill_tool(self, skill: Skill, snapshot: Snapshot, *, calling_skill: Skill | None = None) -> Tool:
        """Returns `skill_<id>`, which runs a workflow, delegates a skill that asks for that, and loads any other."""
        tool = Tool(
            name=snapshot.tool_name_of(skill),
            description=shorten(skill.meta.description, _DESCRIPTION_CHARS),
            schema=skill.parameters,
            handler=lambda call: self.loading.load(call, skill, call.arguments),
            effect=Effect.READS,
            route="skill",
            skill=skill,
        )
        if skill.meta.kind == "workflow" and not self.settings.read_only:
            run = self.workflows.run
        elif self.delegation and _is_delegated(skill, calling_skill):
            run = self.delegation.delegate
        else:
            return tool
        return replace(tool, handler=lambda call: run(call, skill, call.arguments), effect=Effect.RUNS_CODE, slow=True)

    def _describe_unknown(self, call: Call) -> str:
        skills = call.snapshot.for_models
        if call.name.startswith(SKILL_PREFIX):
            hint = suggestion(call.name.removeprefix(SKILL_PREFIX), skills)
        else:
            skill_tools = map(call.snapshot.tool_name_of, skills.values())
            hint = suggestion(call.name, [*self.fixed, *tools_in(call.snapshot, self.gateway), *skill_tools])
        if self.settings.read_only:
            hint += " The server is --read-only, and runs nothing."
        elif call.name in OPTIONAL_TOOLS:
            hint = f" It needs the server to be started with {OPTIONAL_TOOLS[call.name]}."
        for name, cause in failures_in(call.snapshot, self.gateway).items():
            hint += f" The upstream {name} is down: {cause}."
        return f"No tool {quote(call.name)}.{hint or ' Find a skill with search_skills.'}"

    def _definition(self, tool: Tool, *, code_reaches_out: bool) -> Json:
        profile = self.settings.schema_profile
        schema = adapted(tool.schema, profile) if profile else tool.schema
        if tool.route == "upstream":
            schema = with_plain_top(schema)
        definition: Json = {"name": tool.name, "description": encodable(tool.description), "inputSchema": schema}
        if annotations := _annotations(tool, code_reaches_out=code_reaches_out):
            definition["annotations"] = annotations
        if tool.always_load:
            definition["_meta"] = {"anthropic/alwaysLoad": True}
        return definition


def _is_delegated(skill: Skill, calling_skill: Skill | None) -> bool:
    """Says whether a model carries the skill out: it asks for that, or it is a prompt that a workflow uses."""
    is_step = calling_skill is not None and calling_skill.meta.kind == "workflow"
    return skill.meta.fork or (is_step and skill.meta.kind == "prompt")


def _describe_clash(skill: Skill, tool: UpstreamTool, snapshot: Snapshot) -> str:
    skill_tool = snapshot.tool_name_of(skill)
    return (
        f"The name {tool.bare_name} means both {skill_tool} ({shorten(skill.meta.description, 150)}) "
        f"and {tool.name} ({shorten(tool.description, 150)})."
    )


def _annotations(tool: Tool, *, code_reaches_out: bool) -> Json:
    """Returns MCP's hints, by which a host decides whether to ask the user before a call."""
    match tool.effect:
        case Effect.READS:
            return {"readOnlyHint": True, "openWorldHint": False}
        case Effect.KEEPS_RECORDS:
            return {"destructiveHint": False, "openWorldHint": False}
        case Effect.FETCHES:
            return {"destructiveHint": False, "openWorldHint": True}
        case Effect.CHANGES_FILES:
            return {"destructiveHint": True, "openWorldHint": False}
        case Effect.RUNS_CODE:
            # Even with no grant, code can overwrite the files that the user keeps in the workspace.
            return {"destructiveHint": True, "openWorldHint": code_reaches_out}
        case Effect.UNKNOWN:
            return tool.annotations
