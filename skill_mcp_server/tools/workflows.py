"""`run_workflow`."""

from anyio.to_thread import run_sync

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.skill import Json, Skill
from skill_mcp_server.results.result import Result
from skill_mcp_server.router.arguments import validated
from skill_mcp_server.router.call import Call, Effect, Tool
from skill_mcp_server.router.schemas import SKILL, field, takes
from skill_mcp_server.tools.services import Services


class WorkflowTools:
    def __init__(self, services: Services) -> None:
        self._services = services

    def tools(self) -> list[Tool]:
        description = "Run a workflow skill: fixed steps, in order. Returns its output, and which steps ran."
        return [
            Tool(
                "run_workflow",
                description,
                takes({"skill": SKILL}, arguments=field("object")),
                self._run_workflow,
                effect=Effect.RUNS_CODE,
                slow=True,
            )
        ]

    async def run(self, call: Call, skill: Skill, values: Json) -> Result:
        from skill_mcp_server.agents.workflow import WorkflowRun
        from skill_mcp_server.formats.workflow import from_body

        content = await run_sync(self._services.catalog.content, skill)
        return await WorkflowRun(call, skill, values, self._services.evaluator).run(from_body(content.body))

    async def _run_workflow(self, call: Call) -> Result:
        skill = call.skill()
        if skill.meta.kind != "workflow":
            raise Error(f"The skill {skill.id} is not a workflow. Call load_skill for it.")
        given = call.arguments.get("arguments", {})
        return await self.run(
            call, skill, await validated(skill.parameters, given, subject=skill.id, evaluator=self._services.evaluator)
        )
