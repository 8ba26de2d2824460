"""Defines `delegate_skill`, and decides what a sub-agent is given to work with."""

import json
import re
from dataclasses import dataclass

from anyio.to_thread import run_sync

from skill_mcp_server.agents.delegation import AgentTool, Assignment, Delegator
from skill_mcp_server.catalog.catalog import Catalog
from skill_mcp_server.core import limits
from skill_mcp_server.core.names import UPSTREAM_PREFIX, digest
from skill_mcp_server.core.skill import Json, Skill
from skill_mcp_server.execution.chosen_sandbox import ChosenSandbox
from skill_mcp_server.formats.evaluator import Evaluator
from skill_mcp_server.formats.signatures import Function, public_functions
from skill_mcp_server.results.result import Result
from skill_mcp_server.router.arguments import validated
from skill_mcp_server.router.call import Call, Effect, Tool
from skill_mcp_server.router.presentation import with_denials_in_words
from skill_mcp_server.router.schemas import SKILL, field, takes
from skill_mcp_server.tools.loading import LoadTools
from skill_mcp_server.tools.upstreams import UpstreamTools
from skill_mcp_server.tools.workflows import WorkflowTools
from skill_mcp_server.upstream.gateway import UpstreamTool

_ROLE = (
    "You are carrying out the skill below for another assistant, which sees only your last message and the files that "
    "you make. Nobody can answer questions. Finish with the result itself, and say plainly what you could not do."
)
_API_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


@dataclass(frozen=True, kw_only=True)
class DelegationTools:
    """Hands a skill to the server's own model."""

    delegator: Delegator
    catalog: Catalog
    evaluator: Evaluator
    sandbox: ChosenSandbox
    loading: LoadTools
    workflows: WorkflowTools
    upstreams: UpstreamTools
    other_tools: tuple[Tool, ...]
    """The fixed tools, some of which a sub-agent gets too."""

    def tools(self) -> list[Tool]:
        return [
            Tool(
                name="delegate_skill",
                description="Have a model on the server carry a skill out, and get only its answer and files. "
                "Use it for long work whose details you do not need. It sees nothing of this conversation.",
                schema=takes(
                    {"skill": SKILL, "task": field("string", "Everything that it needs to know.")},
                    arguments=field("object", "The skill's parameters, if it has any."),
                ),
                handler=self._delegate_skill,
                effect=Effect.RUNS_CODE,
                slow=True,
            )
        ]

    async def delegate(self, call: Call, skill: Skill, values: Json, *, task: str = "") -> Result:
        """Has a sub-agent carry `skill` out with the validated values of its parameters."""
        call.check_nesting(skill)
        own_call = call.made_by(skill)
        loaded = with_denials_in_words(await self.loading.load(own_call, skill, values), call.face.explain)

        if skill.meta.kind == "prompt":
            prompt = loaded.text
            if task and task != values.get("task"):
                prompt += f"\n\nTask: {task}"
            return await self.delegator.run(call, Assignment(skill=skill, task=prompt.strip() or "Go ahead."))

        upstream_tools = await self.upstreams.usable_in(own_call)
        assignment = Assignment(
            skill=skill,
            task=task or values.get("task") or _default_task(values),
            system="\n\n".join([_ROLE, loaded.text, *loaded.notes]),
            tools=await run_sync(self._agent_tools, own_call, skill, upstream_tools),
        )
        return await self.delegator.run(call, assignment)

    async def _delegate_skill(self, call: Call) -> Result:
        skill = call.skill()
        task = call.arguments["task"].strip()
        given = call.arguments.get("arguments", {})
        if skill.meta.parameters is None:
            given = {"task": task} | given
        values = await validated(skill.parameters, given, subject=skill.id, evaluator=self.evaluator)
        if skill.meta.kind == "workflow":
            return await self.workflows.run(call, skill, values)
        return await self.delegate(call, skill, values, task=task)

    def _agent_tools(self, call: Call, skill: Skill, upstream_tools: list[UpstreamTool]) -> dict[str, AgentTool]:
        fixed = {tool.name: tool for tool in (*self.other_tools, *self.tools())}
        for_own_skill = ["read_skill_file", "run_skill_script"]
        if self.sandbox.runs_model_code():
            for_own_skill.append("run_skill_code")
        unchanged = ["read_workspace_file", "write_workspace_file"]
        if len(call.chain) < limits.NESTING:
            unchanged += ["search_skills", "delegate_skill"]

        tools = {name: _bound_to(skill, fixed[name]) for name in for_own_skill}
        for name in unchanged:
            tools[name] = _as_it_is(fixed[name])
        for upstream in upstream_tools:
            tools[upstream.name] = _as_it_is(upstream)
        if code := self.catalog.content(skill).code:
            for name, function in public_functions(code).items():
                is_free = name not in fixed and not name.startswith(UPSTREAM_PREFIX)
                offered_as = (
                    name if is_free and _API_TOOL_NAME.fullmatch(name) else f"function_{digest(name, length=6)}"
                )
                tools[offered_as] = _for_function(skill, function)
        return tools


def _default_task(values: Json) -> str:
    if values:
        return f"Carry out the skill with {json.dumps(values)}."
    return "Carry out the skill."


def _as_it_is(tool: Tool | UpstreamTool) -> AgentTool:
    return AgentTool(description=tool.description, schema=tool.schema, target=tool.name)


def _bound_to(skill: Skill, tool: Tool) -> AgentTool:
    """Returns the tool without its `skill` argument, so that the sub-agent reaches only its own skill."""
    schema = tool.schema | {
        "properties": {name: spec for name, spec in tool.schema["properties"].items() if name != "skill"},
        "required": [name for name in tool.schema["required"] if name != "skill"],
    }
    return AgentTool(
        description=tool.description,
        schema=schema,
        target=tool.name,
        make_arguments=lambda given: given | {"skill": skill.id},
    )


def _for_function(skill: Skill, function: Function) -> AgentTool:
    return AgentTool(
        description=function.description or function.name,
        schema=function.schema,
        target="call_skill_function",
        make_arguments=lambda given: {"skill": skill.id, "function": function.name, "arguments": given},
    )
