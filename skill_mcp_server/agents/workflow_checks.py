"""Finds the problems that `check` reports in workflows: unknown tools, undeclared names and cycles."""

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

_TOOLS_THAT_RUN_A_SKILL = ("run_workflow", "delegate_skill")

# For each workflow's id, the ids of the skills that it runs, each with the line of the step that does so.
_CallGraph = dict[str, dict[str, int]]


def check_workflows(catalog: Catalog, *, is_tool: Callable[[str], bool]) -> Iterator[Problem]:
    snapshot = catalog.snapshot
    graph: _CallGraph = {}
    for skill in snapshot.skills.values():
        if skill.meta.kind != "workflow":
            continue
        workflow = from_body(catalog.content(skill).body)
        yield from _undeclared_names(skill, workflow)

        graph[skill.id] = {}
        for step in workflow.steps:
            try:
                callee = _skill_run_by(step, caller=skill, snapshot=snapshot, is_tool=is_tool)
            except Error as error:
                yield _uncallable_step(skill, step, error)
                continue
            if callee is not None:
                graph[skill.id][callee.id] = step.line
    yield from _cycles(snapshot, graph)


def _skill_run_by(step: Step, *, caller: Skill, snapshot: Snapshot, is_tool: Callable[[str], bool]) -> Skill | None:
    """Returns the skill that `step` runs, if that is known in advance. Raises `Error` if it names an unknown one."""
    if not is_tool(step.uses):
        return snapshot.find_tool(step.uses, near=caller)
    if step.uses.startswith(UPSTREAM_PREFIX):
        return None
    name = step.arguments.get("skill")
    if not isinstance(name, str) or any(templates_in(name)):
        return None
    named_skill = snapshot.find(name, near=caller)  # It has to exist, also for a tool that only reads it.
    if step.uses in _TOOLS_THAT_RUN_A_SKILL:
        return named_skill
    return None


def _uncallable_step(skill: Skill, step: Step, error: Error) -> Problem:
    cause = str(error)
    if isinstance(error, UnknownSkillError):
        cause = error.cause
    return Problem(
        path=skill.path,
        line=step.line,
        level="error",
        message=f"The step {step.id} uses {quote(step.uses)}, which cannot be called. {cause}",
        fix="Name a tool, a served skill or an upstream tool.",
    )


def _undeclared_names(skill: Skill, workflow: Workflow) -> Iterator[Problem]:
    declared = [*skill.parameters.get("properties", {}), "steps"]
    for template, line, _steps_before in workflow.templates():
        for name in free_variables(template).keys() - set(declared):
            yield Problem(
                path=skill.path,
                line=line,
                level="error",
                message=f"The template uses {quote(name)}, which no parameter declares.",
                fix=f"Add it to `parameters`.{suggestion(name, declared)}",
            )


def _cycles(snapshot: Snapshot, graph: _CallGraph) -> Iterator[Problem]:
    """Reports each cycle, and removes one of its calls from `graph` so that the next can be found."""
    while cycle := _find_cycle(graph):
        caller, callee, *_ = cycle
        line = graph[caller].pop(callee)
        yield Problem(
            path=snapshot.skills[caller].path,
            line=line,
            level="error",
            message=f"Workflows use each other in a cycle: {' > '.join(cycle)}.",
            fix="Remove one of these steps.",
        )


def _find_cycle(graph: _CallGraph) -> list[str] | None:
    """Returns the ids along one cycle, from caller to callee and back to the first."""
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        _message, callees_first = error.args
        return list(reversed(callees_first))
    return None
