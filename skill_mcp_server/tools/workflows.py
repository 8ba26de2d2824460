"""Defines `run_workflow`."""

from dataclasses import dataclass

from anyio.to_thread import run_sync

from skill_mcp_server.agents.workflow import WorkflowRun
from skill_mcp_server.catalog.catalog import Catalog
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.skill import Json, Skill
from skill_mcp_server.formats.evaluator import Evaluator
from skill_mcp_server.formats.workflow import from_body
from skill_mcp_server.results.result import Result
from skill_mcp_server.router.arguments import validated
from skill_mcp_server.router.call import Call, Effect, Tool
from skill_mcp_server.router.schemas import SKILL, field, takes


@dataclass(frozen=True, kw_only=True)
class WorkflowTools:
    """Runs the skills that are workflows."""

    catalog: Catalog
    evaluator: Evaluator

    def tools(self) -> list[Tool]:
        return [
            Tool(
                name="run_workflow",
                description="Run a workflow skill: fixed steps, in order. Returns its output, and which steps ran.",
                schema=takes({"skill": SKILL}, arguments=field("object")),
                handler=self._run_workflow,
                effect=Effect.RUNS_CODE,
                slow=True,
            )
        ]

    async def run(self, call: Call, skill: Skill, values: Json) -> Result:
        """Runs the workflow `skill` with the validated values of its parameters."""
        content = await run_sync(self.catalog.content, skill)
        return await WorkflowRun(call, skill, values=values, evaluator=self.evaluator).run(from_body(content.body))

    async def _run_workflow(self, call: Call) -> Result:
        skill = call.skill()
        if skill.meta.kind != "workflow":
            raise Error(f"The skill {skill.id} is not a workflow. Call load_skill for it.")
        given = call.arguments.get("arguments", {})
        values = await validated(skill.parameters, given, subject=skill.id, evaluator=self.evaluator)
        return await self.run(call, skill, values)
