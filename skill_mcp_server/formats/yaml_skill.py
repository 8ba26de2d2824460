"""A skill in one YAML file: a `prompt` if it has a Jinja template, a `workflow` if it has steps."""

import difflib
import re

from skill_mcp_server.core.errors import FormatError
from skill_mcp_server.core.names import suggestion
from skill_mcp_server.core.skill import Content, Kind
from skill_mcp_server.core.text import quote
from skill_mcp_server.formats.document import Document
from skill_mcp_server.formats.header import Header
from skill_mcp_server.formats.lenient_yaml import read_mapping
from skill_mcp_server.formats.parameters import read_parameters
from skill_mcp_server.formats.workflow import read_workflow, to_body
from skill_mcp_server.formats.yaml_values import Fields, as_text

_KEY = re.compile(r"""^([ \t]*+)["']?([\w-]{1,40})["']?[ \t]*+[:：]""", re.MULTILINE)
_SKILL_KEYS = {"name", "description", "version", "author", "parameters", "draft", "context", "tags"}
_MEANT_AS_BODY = ["prompt", "steps", "template", "instructions", "system_prompt", "content", "text", "body"]


def is_yaml_skill(text: str) -> bool:
    """Decided from the keys alone, so that a broken skill is still recognised and other YAML is never parsed."""
    found = _KEY.findall(text)
    keys = {key.lower() for indent, key in found if indent == found[0][0]}
    if text.lstrip().startswith("{"):
        keys = set(re.findall(r'"(name|description|prompt|steps)"\s*:', text))
    if "prompt" in keys:
        return bool(keys & {"name", "description", "parameters"}) or keys <= _SKILL_KEYS | {"prompt"}
    if "steps" in keys:  # CI systems' files have steps too.
        return "description" in keys or (
            "name" in keys and "uses" in text and keys <= _SKILL_KEYS | {"steps", "output"}
        )
    # Charts and package manifests have a name and a description too, but also keys of their own.
    others = keys - _SKILL_KEYS
    return {"name", "description"} <= keys and all(difflib.get_close_matches(key, _MEANT_AS_BODY) for key in others)


def read_yaml_skill(text: str, *, path: str, default_name: str) -> Document:
    recovery = read_mapping(text)
    header = Header(path, recovery.fields)
    fields = header.fields
    if error := recovery.error:
        if recovery.doubtful:
            raise error
        header.warn(f"{error.message} Its fields were read one by one.", error.fix, line=error.line)
    if "prompt" in fields and "steps" in fields:
        raise FormatError("The skill has both `prompt` and `steps`.", fix="Keep one.", line=fields.line_of("steps"))
    kind: Kind = "workflow" if "steps" in fields else "prompt"
    body, body_line = _steps(fields) if kind == "workflow" else _template(fields, text)
    parameters = read_parameters(fields.get("parameters"), line=fields.line_of("parameters"))
    meta = header.metadata(
        kind, default_name=default_name, body=body if kind == "prompt" else "", parameters=parameters
    )
    return Document(meta, Content(body), tuple(header.warnings), recovery.fields, body_line)


def _template(fields: Fields, text: str) -> tuple[str, int]:
    from skill_mcp_server.formats.template_syntax import parse_template

    template, line = as_text(fields.get("prompt")), fields.line_of("prompt")
    if not template:
        fix = "Add `prompt: |`, with the text indented below it."
        raise FormatError("The skill has no `prompt`, and no `steps`.", fix=fix, line=line)
    starts_below = re.search(r":\s*([|>].*)?$", "".join(text.split("\n", line)[line - 1 : line]))
    parse_template(template, first_line=line + bool(starts_below))
    return template, line + bool(starts_below)


def _steps(fields: Fields) -> tuple[str, int]:
    """A wrong id is refused here, since in an `if` it would skip its step without a word."""
    from skill_mcp_server.formats.template_syntax import members_of

    workflow = read_workflow(fields)
    ids = [step.id for step in workflow.steps]
    for template, line, before in workflow.templates():
        for name in sorted(members_of(template, "steps", first_line=line) - set(ids[:before])):
            if name in ids:
                raise FormatError(f"The step {name} has not run at this point.", fix="Move it up.", line=line)
            if name not in ("items", "keys", "values", "get"):
                fix = f"Correct the id; one with a hyphen is written steps['a-b'].{suggestion(name, ids)}"
                raise FormatError(f"There is no step {quote(name)}.", fix=fix, line=line)
    return to_body(workflow), fields.line_of("steps")
