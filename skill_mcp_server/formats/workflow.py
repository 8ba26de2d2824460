"""Reads the steps of a skill of the `workflow` kind, and stores them as the skill's body."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import FormatError
from skill_mcp_server.core.names import suggestion
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import quote
from skill_mcp_server.formats.fields import Fields, Unquoted, as_switch, as_text, typed

_STEP_KEYS = ("id", "uses", "with", "if", "continue_on_error", "name", "description")


class Step(NamedTuple):
    """Describes one call that a workflow makes, to a tool or a skill."""

    id: str
    uses: str
    arguments: Json
    condition: str
    """A lone expression in braces, or nothing."""
    continue_on_error: bool
    line: int


class Template(NamedTuple):
    """Holds one of a workflow's Jinja templates, and says where it stands."""

    text: str
    line: int
    steps_before: int


class Workflow(NamedTuple):
    """Lists the steps in their order, and says what to return after the last."""

    steps: list[Step]
    output: Any
    output_line: int

    def templates(self) -> Iterator[Template]:
        for index, step in enumerate(self.steps):
            for text in templates_in([step.condition, step.arguments]):
                yield Template(text, line=step.line, steps_before=index)
        for text in templates_in(self.output):
            yield Template(text, line=self.output_line, steps_before=len(self.steps))


def templates_in(value: Any) -> Iterator[str]:
    """Yields each text in `value`, at any depth, that holds a Jinja tag."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from templates_in(item)
    elif isinstance(value, str) and ("{{" in value or "{%" in value):
        yield value


def read_workflow(fields: Fields) -> Workflow:
    written_steps = fields.get("steps")
    line = fields.line_of("steps")
    if not isinstance(written_steps, list) or not written_steps:
        raise FormatError("`steps` is not a list of steps.", fix="Start each with `- uses: NAME`.", line=line)
    if len(written_steps) > limits.WORKFLOW_STEPS:
        message = f"There are more steps than the limit of {limits.WORKFLOW_STEPS}."
        raise FormatError(message, fix="Use a script.", line=line)
    steps: dict[str, Step] = {}
    for number, written in enumerate(written_steps, 1):
        step = _read_step(written, number=number, list_line=line)
        if step.id in steps:
            raise FormatError(f"Two steps have the id {quote(step.id)}.", fix="Rename one.", line=step.line)
        steps[step.id] = step
    output = _as_data(fields.get("output"))
    return Workflow(list(steps.values()), output=output, output_line=fields.line_of("output"))


def to_body(workflow: Workflow) -> str:
    """Returns the workflow as the JSON that `from_body` reads."""
    return json.dumps(workflow, ensure_ascii=False)


@lru_cache(maxsize=128)
def from_body(body: str) -> Workflow:
    steps, output, output_line = json.loads(body)
    return Workflow([Step(*values) for values in steps], output=output, output_line=output_line)


def _read_step(written: Any, *, number: int, list_line: int) -> Step:
    if not isinstance(written, Fields):
        raise FormatError(f"Step {number} is not a mapping.", fix="Start it with `- uses: NAME`.", line=list_line)
    line = min(written.lines.values(), default=list_line)
    step = {key.lower().replace("-", "_"): value for key, value in written.items()}
    key = _first_unknown_key(step)
    if key is not None:
        fix = f"A step takes id, uses, with, if and continue_on_error.{suggestion(key, _STEP_KEYS)}"
        message = f"Step {number} has the unknown key {quote(key)}."
        raise FormatError(message, fix=fix, line=written.lines.get(key, line))

    uses = as_text(step.get("uses"))
    if not uses:
        raise FormatError(f"Step {number} has no `uses`.", fix="Name a tool or a skill there.", line=line)
    arguments = _as_data(step.get("with")) or {}
    if not isinstance(arguments, dict):
        message = f"The `with` of step {number} is not a mapping."
        raise FormatError(message, fix="Write `name: value` for each.", line=line)
    condition = as_text(step.get("if"))
    if "if" in step and not condition:
        raise FormatError(f"The `if` of step {number} is not an expression.", fix="Write one, in quotes.", line=line)
    return Step(
        id=as_text(step.get("id")) or f"step{number}",
        uses=uses,
        arguments=arguments,
        condition=_in_braces(condition),
        continue_on_error=as_switch(step.get("continue_on_error")) is True,
        line=line,
    )


def _first_unknown_key(step: Json) -> str | None:
    for key in step:
        if key not in _STEP_KEYS:
            return key
    return None


def _in_braces(condition: str) -> str:
    has_braces = condition.startswith("{{") and condition.endswith("}}") and condition.count("{{") == 1
    if has_braces or not condition:
        return condition
    return "{{ " + condition + " }}"


def _as_data(value: Any) -> Any:
    """Converts like `typed`, but `1.10` stays text: the tool's schema makes it a number where one is wanted."""
    if isinstance(value, dict):
        return {key: _as_data(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_data(item) for item in value]
    converted = typed(value)
    became_number = isinstance(value, Unquoted) and type(converted) in (int, float)
    if became_number and str(converted) != value:
        return str(value)
    return converted
