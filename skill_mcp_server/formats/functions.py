"""Reads a skill of the `functions` kind: meta.json, instruction.md and tools.py."""

import ast
import re
import warnings

from skill_mcp_server.core.errors import FormatError
from skill_mcp_server.core.skill import Content
from skill_mcp_server.core.text import line_at
from skill_mcp_server.formats.document import Document
from skill_mcp_server.formats.fields import Fields
from skill_mcp_server.formats.header import Header
from skill_mcp_server.formats.lenient_json import read_object


def read_functions(*, meta_json: str, instruction: str, code: str, path: str, default_name: str) -> Document:
    fields = Fields(read_object(meta_json, floats_as_text=True))
    for key in ("name", "description"):
        if found := re.search(rf'"{key}"\s*:', meta_json):
            fields.lines[key] = line_at(meta_json, found.start())
    header = Header(path, fields)
    if not code.strip():
        header.warn("The skill has no functions.", fix="Put them in tools.py.")
    meta = header.metadata("functions", default_name=default_name, body=instruction, parameters=None)
    body = instruction.strip() or meta.description
    return Document(meta=meta, content=Content(body, code), warnings=tuple(header.warnings), fields=fields)


def parse_python(code: str | bytes, *, path: str = "tools.py") -> ast.Module:
    try:
        # A warning, such as for an invalid escape, is the author's business.
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except SyntaxError as error:
        message = f"The Python is invalid: {error.msg}."
        raise FormatError(message, fix="Mend that line.", line=error.lineno or 1, path=path) from None
    except (RecursionError, MemoryError, ValueError):
        raise FormatError("The Python cannot be parsed.", fix="Simplify it.", path=path) from None
