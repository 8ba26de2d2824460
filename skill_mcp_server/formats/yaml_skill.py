"""Reads a skill in one YAML file: a `prompt` if it has a Jinja template, a `workflow` if it has steps."""

import re
from typing import NamedTuple

from skill_mcp_server.core.errors import FormatError
from skill_mcp_server.core.names import suggestion
from skill_mcp_server.core.skill import Content, Kind
from skill_mcp_server.core.text import quote
from skill_mcp_server.formats.document import Document
from skill_mcp_server.formats.fields import Fields, as_text
from skill_mcp_server.formats.header import Header
from skill_mcp_server.formats.lenient_yaml import read_mapping
from skill_mcp_server.formats.parameters import read_parameters
from skill_mcp_server.formats.template_syntax import members_of, parse_template
from skill_mcp_server.formats.workflow import Workflow, read_workflow, to_body

_VALUE_STARTS_BELOW = re.compile(r":\s*([|>].*)?$")
_MAPPING_METHODS = ("items", "keys", "values", "get")


class _Body(NamedTuple):
    kind: Kind
    text: str
    line: int
    prose: str = ""
    """The text that may stand in for a missing description."""


def read_yaml_skill(text: str, *, path: str, default_name: str) -> Document:
    recovery = read_mapping(text)
    header = Header(path, recovery.fields)
    fields = header.fields
    if recovery.error:
        if recovery.doubtful:
            raise recovery.error
        header.warn_of_invalid_yaml(recovery.error)
    if "prompt" in fields and "steps" in fields:
        raise FormatError("The skill has both `prompt` and `steps`.", fix="Keep one.", line=fields.line_of("steps"))
    body = _workflow_body(fields) if "steps" in fields else _prompt_body(fields, text)
    parameters = read_parameters(fields.get("parameters"), line=fields.line_of("parameters"))
    meta = header.metadata(body.kind, default_name=default_name, body=body.prose, parameters=parameters)
    return Document(
        meta=meta,
        content=Content(body.text),
        warnings=tuple(header.warnings),
        fields=recovery.fields,
        body_line=body.line,
    )


def _prompt_body(fields: Fields, text: str) -> _Body:
    template = as_text(fields.get("prompt"))
    line = fields.line_of("prompt")
    if not template:
        fix = "Add `prompt: |`, with the text indented below it."
        raise FormatError("The skill has no `prompt`, and no `steps`.", fix=fix, line=line)
    if _VALUE_STARTS_BELOW.search(_text_of_line(text, line)):
        line += 1
    parse_template(template, first_line=line)
    return _Body("prompt", text=template, line=line, prose=template)


def _text_of_line(text: str, number: int) -> str:
    lines = text.split("\n", number)
    if number > len(lines):  # YAML counts more characters than "\n" as line breaks.
        return ""
    return lines[number - 1]


def _workflow_body(fields: Fields) -> _Body:
    workflow = read_workflow(fields)
    _check_step_references(workflow)
    return _Body("workflow", text=to_body(workflow), line=fields.line_of("steps"))


def _check_step_references(workflow: Workflow) -> None:
    """Refuses a wrong id now, since in an `if` it would skip its step without a word."""
    ids = [step.id for step in workflow.steps]
    for template in workflow.templates():
        referenced = members_of(template.text, "steps", first_line=template.line)
        finished = set(ids[: template.steps_before])
        for name in sorted(referenced - finished):
            if name in ids:
                raise FormatError(f"The step {name} has not run at this point.", fix="Move it up.", line=template.line)
            if name not in _MAPPING_METHODS:
                fix = f"Correct the id; one with a hyphen is written steps['a-b'].{suggestion(name, ids)}"
                raise FormatError(f"There is no step {quote(name)}.", fix=fix, line=template.line)
