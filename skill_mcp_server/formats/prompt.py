"""The `prompt` kind: a YAML file with a Jinja template."""

import difflib
import re

from skill_mcp_server.core.errors import FormatError
from skill_mcp_server.core.skill import Content
from skill_mcp_server.formats.document import Document
from skill_mcp_server.formats.header import Header
from skill_mcp_server.formats.lenient_yaml import read_mapping
from skill_mcp_server.formats.parameters import read_parameters
from skill_mcp_server.formats.yaml_values import as_text

_KEY = re.compile(r"""^([ \t]*+)["']?([\w-]{1,40})["']?[ \t]*+[:：]""", re.MULTILINE)
_SKILL_KEYS = {"name", "description", "version", "author", "parameters", "draft", "context", "tags"}


def is_yaml_skill(text: str) -> bool:
    """Decided from the keys alone, so that a broken skill is still recognised and other YAML is never parsed."""
    found = _KEY.findall(text)
    keys = {key.lower() for indent, key in found if indent == found[0][0]}
    if text.lstrip().startswith("{"):
        keys = set(re.findall(r'"(name|description|prompt)"\s*:', text))
    if "prompt" in keys:
        return bool(keys & {"name", "description", "parameters"}) or keys <= _SKILL_KEYS | {"prompt"}
    # Charts and package manifests have a name and a description too, but also keys of their own.
    others = keys - _SKILL_KEYS
    return {"name", "description"} <= keys and all(difflib.get_close_matches(key, ["prompt"]) for key in others)


def read_prompt(text: str, *, path: str, default_name: str) -> Document:
    from skill_mcp_server.formats.template_syntax import parse_template

    recovery = read_mapping(text)
    header = Header(path, recovery.fields)
    fields = header.fields
    if error := recovery.error:
        if recovery.doubtful:
            raise error
        header.warn(f"{error.message} Its fields were read one by one.", error.fix, line=error.line)
    template = as_text(fields.get("prompt"))
    if not template:
        fix = "Add `prompt: |`, with the text indented below it."
        raise FormatError("The skill has no `prompt`.", fix=fix, line=fields.line_of("prompt"))

    line = fields.line_of("prompt")
    starts_below = re.search(r":\s*([|>].*)?$", "".join(text.split("\n", line)[line - 1 : line]))
    body_line = line + 1 if starts_below else line
    parse_template(template, first_line=body_line)
    parameters = read_parameters(fields.get("parameters"), line=fields.line_of("parameters"))
    meta = header.metadata("prompt", default_name=default_name, body=template, parameters=parameters)
    return Document(meta, Content(template), tuple(header.warnings), recovery.fields, body_line)
