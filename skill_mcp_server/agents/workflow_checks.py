"""What `check` finds in workflows: unknown tools and names, and cycles."""

from collections.abc import Callable, Iterator
from graphlib import CycleError, TopologicalSorter

from skill_mcp_server.catalog.catalog import Catalog
from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.core.errors import Error, UnknownSkillError
from skill_mcp_server.core.names import UPSTREAM_PREFIX, suggestion
from skill_mcp_server.core.skill import Problem, Skill
from skill_mcp_server.core.text import quote
from skill_mcp_server.formats.template_syntax import free_variables
from skill_mcp_server.formats.workflow import Step, Workflow, from_body, templates_in


def check_workflows(catalog: Catalog, *, is_tool: Callable[[str], bool]) -> Iterator[Problem]:
    snapshot = catalog.snapshot
    uses: dict[str, dict[str, int]] = {}
    for skill in snapshot.skills.values():
        if skill.meta.kind != "workflow":
            continue
        workflow = from_body(catalog.content(skill).body)
        yield from _names(skill, workflow)
        uses[skill.id] = {}
        for step in workflow.steps:
            try:
                if used := _skill_used(snapshot, skill, step, is_tool):
                    uses[skill.id][used.id] = step.line
            except Error as error:
                cause = error.cause if isinstance(error, UnknownSkillError) else error
                message = f"The step {step.id} uses {quote(step.uses)}, which cannot be called. {cause}"
                yield Problem(
                    skill.path, step.line, "error", message, "Name a tool, a served skill or an upstream tool."
                )
    yield from _cycles(snapshot, uses)


def _skill_used(snapshot: Snapshot, skill: Skill, step: Step, is_tool: Callable[[str], bool]) -> Skill | None:
    if not is_tool(step.uses):
        return snapshot.find(step.uses, near=skill)
    named = step.arguments.get("skill")
    if not isinstance(named, str) or any(templates_in(named)) or step.uses.startswith(UPSTREAM_PREFIX):
        return None
    found = snapshot.find(named, near=skill)
    return found if step.uses in ("run_workflow", "delegate_skill") else None


def _names(skill: Skill, workflow: Workflow) -> Iterator[Problem]:
    declared = [*skill.parameters.get("properties", {}), "steps"]
    for template, line, _ in workflow.templates():
        for name in free_variables(template).keys() - set(declared):
            message = f"The template uses {quote(name)}, which no parameter declares."
            yield Problem(skill.path, line, "error", message, f"Add it to `parameters`.{suggestion(name, declared)}")


def _cycles(snapshot: Snapshot, uses: dict[str, dict[str, int]]) -> Iterator[Problem]:
    while True:
        try:
            TopologicalSorter(uses).prepare()
            return
        except CycleError as error:
            cycle = error.args[1][::-1]
            message = f"Workflows use each other in a cycle: {' > '.join(cycle)}."
            yield Problem(
                snapshot.skills[cycle[0]].path,
                uses[cycle[0]].pop(cycle[1]),
                "error",
                message,
                "Remove one of these steps.",
            )
