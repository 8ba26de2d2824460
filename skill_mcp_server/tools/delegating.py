"""`delegate_skill`, and what a sub-agent is given to work with."""

import json
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import replace

from anyio.to_thread import run_sync

from skill_mcp_server.agents.delegation import Delegator, Offer
from skill_mcp_server.core import limits
from skill_mcp_server.core.names import UPSTREAM_PREFIX, digest
from skill_mcp_server.core.skill import Json, Skill
from skill_mcp_server.results.result import Result
from skill_mcp_server.router.arguments import validated
from skill_mcp_server.router.call import Call, Effect, Tool
from skill_mcp_server.router.schemas import SKILL, field, takes
from skill_mcp_server.tools.loading import LoadTools
from skill_mcp_server.tools.services import Services
from skill_mcp_server.upstream.gateway import UpstreamTool

_ROLE = (
    "You are carrying out the skill below for another assistant, which sees only your last message and the files that "
    "you make. Nobody can answer questions. Finish with the result itself, and say plainly what you could not do."
)
_OWN_TOOLS = ("read_skill_file", "run_skill_script", "run_skill_code")
_SHARED_TOOLS = ("read_workspace_file", "write_workspace_file")
_SUBTASK_TOOLS = ("search_skills", "delegate_skill")
_API_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class DelegationTools:
    def __init__(
        self,
        services: Services,
        delegator: Delegator,
        loading: LoadTools,
        *,
        fixed: Mapping[str, Tool],
        run_workflow: Callable[[Call, Skill, Json], Awaitable[Result]],
    ) -> None:
        self._services = services
        self._delegator = delegator
        self._loading = loading
        self._fixed = fixed
        self._run_workflow = run_workflow

    def tools(self) -> list[Tool]:
        description = (
            "Have a model on the server carry a skill out, and get only its answer and files. Use it for long work "
            "whose details you do not need. It sees nothing of this conversation."
        )
        schema = takes(
            {"skill": SKILL, "task": field("string", "Everything that it needs to know.")},
            arguments=field("object", "The skill's parameters, if it has any."),
        )
        return [Tool("delegate_skill", description, schema, self._delegate_skill, effect=Effect.RUNS_CODE, slow=True)]

    async def delegate(self, call: Call, skill: Skill, values: Json, task: str = "") -> Result:
        call.check_nesting(skill)
        own = replace(call, chain=(*call.chain, skill))
        if skill.meta.kind == "prompt":
            prompt = (await self._loading.load(own, skill, values)).text
            extra = f"\n\nTask: {task}" if task and task != values.get("task") else ""
            return await self._delegator.run(
                call, skill, system="", task=(prompt + extra).strip() or "Go ahead.", offers={}
            )
        loaded = await self._loading.load(own, skill, values)
        system = "\n\n".join([_ROLE, loaded.text, *loaded.notes])
        task = task or values.get("task") or f"Carry out the skill{f' with {json.dumps(values)}' if values else ''}."
        await self._services.gateway.settled()
        offers = await run_sync(lambda: dict(self._offers(own, skill)))
        return await self._delegator.run(call, skill, system=system, task=task, offers=offers)

    async def _delegate_skill(self, call: Call) -> Result:
        skill, task = call.skill(), call.arguments["task"].strip()
        given = call.arguments.get("arguments", {})
        if skill.meta.parameters is None:
            given = {"task": task} | given
        values = await validated(skill.parameters, given, subject=skill.id, evaluator=self._services.evaluator)
        if skill.meta.kind == "workflow":
            return await self._run_workflow(call, skill, values)
        return await self.delegate(call, skill, values, task)

    def _offers(self, call: Call, skill: Skill) -> Iterator[tuple[str, Offer]]:
        for name in _OWN_TOOLS:
            if name != "run_skill_code" or self._services.runs_model_code():
                yield name, _bound_to(skill, self._fixed[name])
        may_nest = len(call.chain) < limits.NESTING
        shared = [self._fixed[name] for name in _SHARED_TOOLS + _SUBTASK_TOOLS * may_nest]
        upstream = (each for each in self._services.gateway.tools.values() if self._services.may_use(call, each))
        tools: list[Tool | UpstreamTool] = [*shared, *upstream]
        for tool in tools:
            yield tool.name, Offer(tool.description, tool.schema, _passing_to(tool.name))
        if code := self._services.catalog.content(skill).code:
            from skill_mcp_server.formats.signatures import public_functions

            for name, description, schema in public_functions(code).values():
                usable = (
                    _API_TOOL_NAME.fullmatch(name) and name not in self._fixed and not name.startswith(UPSTREAM_PREFIX)
                )
                yield (
                    name if usable else f"function_{digest(name, length=6)}",
                    Offer(description or name, schema, _calling(skill, name)),
                )


def _bound_to(skill: Skill, tool: Tool) -> Offer:
    """The sub-agent is not asked which skill it means: it gets only its own."""
    schema = tool.schema | {
        "properties": {name: spec for name, spec in tool.schema["properties"].items() if name != "skill"},
        "required": [name for name in tool.schema["required"] if name != "skill"],
    }
    return Offer(tool.description, schema, lambda given: (tool.name, given | {"skill": skill.id}))


def _passing_to(name: str) -> Callable[[Json], tuple[str, Json]]:
    return lambda given: (name, given)


def _calling(skill: Skill, function: str) -> Callable[[Json], tuple[str, Json]]:
    return lambda given: ("call_skill_function", {"skill": skill.id, "function": function, "arguments": given})
