"""The `instructions` kind: a SKILL.md."""

import re
from contextlib import suppress
from typing import NamedTuple

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import FormatError
from skill_mcp_server.core.skill import Content
from skill_mcp_server.core.text import line_at
from skill_mcp_server.formats.document import Document
from skill_mcp_server.formats.header import Header, normalize
from skill_mcp_server.formats.lenient_yaml import read_mapping
from skill_mcp_server.formats.parameters import read_parameters

# Blank lines and comments may stand above the fence. The quantifiers are possessive to keep the match linear.
_OPENING = re.compile(r"((?:[\s\u200b]++|<!--.*?-->|(?:#|//)[^\n]*+)*+)(?:-{3,}|—-?)[^\S\n]*+\n", re.DOTALL)
_CLOSING = re.compile(r"^(?:-{3,}|—-?|\.\.\.)[^\S\n]*+$", re.MULTILINE)
_INDENTED_CLOSING = re.compile(r"^[^\S\n]*+-{3,}[^\S\n]*+$", re.MULTILINE)
_NAMING_FIELD = re.compile(r"""^[ \t]*+["']?(?:name|description)["']?[ \t]*+[:：]""", re.MULTILINE | re.IGNORECASE)


class _Parts(NamedTuple):
    frontmatter: str
    frontmatter_line: int
    body: str
    body_line: int


def read_instructions(text: str, *, path: str, default_name: str) -> Document:
    if not text.strip().strip("-"):
        raise FormatError("The file is empty.", fix="Write the skill's instructions in it, or delete it.")
    parts = _split(text)
    recovery = read_mapping(parts.frontmatter, first_line=parts.frontmatter_line)
    header = Header(path, recovery.fields)
    if error := recovery.error:
        if not any(normalize(recovery.fields).get(key) for key in ("name", "description")):
            raise error
        header.warn(f"{error.message} Its fields were read one by one.", error.fix, line=error.line)
    parameters = None
    # Other hosts use this key in ways of their own, which must not cost the skill.
    with suppress(FormatError):
        parameters = read_parameters(header.fields.get("parameters"), line=1)
    meta = header.metadata("instructions", default_name=default_name, body=parts.body, parameters=parameters)
    return Document(meta, Content(parts.body), tuple(header.warnings), recovery.fields, parts.body_line)


def _split(text: str) -> _Parts:
    whole = _Parts("", 1, text.strip("\n"), 1)
    opening = _OPENING.match(text)
    if not opening:
        return whole
    start = opening.end()
    line = line_at(text, start)
    closing = _CLOSING.search(text, start) or _INDENTED_CLOSING.search(text, start)
    end = closing.start() if closing else len(text)
    # Below a heading or a comment, `---` is as likely to be a rule across the page.
    if opening[1].strip() and not _NAMING_FIELD.search(text, start, end):
        return whole
    if not closing:
        raise FormatError("The frontmatter is never closed.", fix="End it with a line of `---`.", line=line - 1)
    if len(text[start:end].encode()) > limits.FRONTMATTER_BYTES:
        message = f"The frontmatter is over the limit of {limits.size(limits.FRONTMATTER_BYTES)}."
        raise FormatError(message, fix="Move the long fields into the body.", line=line)
    body = text[closing.end() :].lstrip("\n")
    return _Parts(text[start:end], line, body.rstrip(), line_at(text, len(text) - len(body)))
