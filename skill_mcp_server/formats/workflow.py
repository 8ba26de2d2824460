"""The `workflow` kind: a YAML file with steps."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import FormatError
from skill_mcp_server.core.names import suggestion
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import quote
from skill_mcp_server.formats.yaml_values import Bare, Fields, as_switch, as_text, typed

_STEP_KEYS = ("id", "uses", "with", "if", "continue_on_error", "name", "description")


class Step(NamedTuple):
    id: str
    uses: str
    arguments: Json
    condition: str
    """A lone expression in braces, or nothing."""
    continue_on_error: bool
    line: int


class Workflow(NamedTuple):
    steps: list[Step]
    output: Any
    output_line: int

    def templates(self) -> Iterator[tuple[str, int, int]]:
        """Each template, with its line and the number of steps that come before it."""
        places = [([step.condition, step.arguments], step.line) for step in self.steps] + [
            (self.output, self.output_line)
        ]
        for before, (value, line) in enumerate(places):
            yield from ((text, line, before) for text in templates_in(value))


def templates_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from templates_in(item)
    elif isinstance(value, str) and ("{{" in value or "{%" in value):
        yield value


def read_workflow(fields: Fields) -> Workflow:
    listed, line = fields.get("steps"), fields.line_of("steps")
    if not isinstance(listed, list) or not listed:
        raise FormatError("`steps` is not a list of steps.", fix="Start each with `- uses: NAME`.", line=line)
    if len(listed) > limits.WORKFLOW_STEPS:
        raise FormatError(
            f"There are more steps than the limit of {limits.WORKFLOW_STEPS}.", fix="Use a script.", line=line
        )
    steps: dict[str, Step] = {}
    for number, written in enumerate(listed, 1):
        step = _step(written, number, line)
        if steps.setdefault(step.id, step) is not step:
            raise FormatError(f"Two steps have the id {quote(step.id)}.", fix="Rename one.", line=step.line)
    return Workflow(list(steps.values()), _values(fields.get("output")), fields.line_of("output"))


def to_body(workflow: Workflow) -> str:
    return json.dumps(workflow, ensure_ascii=False)


@lru_cache(maxsize=128)
def from_body(body: str) -> Workflow:
    steps, *rest = json.loads(body)
    return Workflow(list(map(Step._make, steps)), *rest)


def _step(written: Any, number: int, line: int) -> Step:
    if not isinstance(written, Fields):
        raise FormatError(f"Step {number} is not a mapping.", fix="Start it with `- uses: NAME`.", line=line)
    line = min(written.lines.values(), default=line)
    step = {key.lower().replace("-", "_"): value for key, value in written.items()}
    if unknown := next((key for key in step if key not in _STEP_KEYS), None):
        fix = f"A step takes id, uses, with, if and continue_on_error.{suggestion(unknown, _STEP_KEYS)}"
        raise FormatError(
            f"Step {number} has the unknown key {quote(unknown)}.", fix=fix, line=written.lines.get(unknown, line)
        )
    if not as_text(step.get("uses")):
        raise FormatError(f"Step {number} has no `uses`.", fix="Name a tool or a skill there.", line=line)
    arguments = _values(step.get("with")) or {}
    if not isinstance(arguments, dict):
        raise FormatError(
            f"The `with` of step {number} is not a mapping.", fix="Write `name: value` for each.", line=line
        )
    condition = as_text(step.get("if"))
    if "if" in step and not condition:
        raise FormatError(f"The `if` of step {number} is not an expression.", fix="Write one, in quotes.", line=line)
    if condition and not (condition.startswith("{{") and condition.endswith("}}") and condition.count("{{") == 1):
        condition = f"{{{{ {condition} }}}}"
    step_id = as_text(step.get("id")) or f"step{number}"
    return Step(
        step_id, as_text(step["uses"]), arguments, condition, bool(as_switch(step.get("continue_on_error"))), line
    )


def _values(value: Any) -> Any:
    """Like `typed`, but `1.10` stays text: the tool's schema makes it a number where one is wanted."""
    if isinstance(value, dict):
        return {key: _values(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_values(item) for item in value]
    meant = typed(value)
    return str(value) if isinstance(value, Bare) and type(meant) in (int, float) and str(meant) != value else meant
