"""Reads a skill of the `instructions` kind: a SKILL.md."""

import re
from typing import NamedTuple

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import FormatError
from skill_mcp_server.core.skill import Content, Json
from skill_mcp_server.core.text import line_at
from skill_mcp_server.formats.document import Document
from skill_mcp_server.formats.header import Header
from skill_mcp_server.formats.json5_sections import with_json5_as_yaml
from skill_mcp_server.formats.lenient_yaml import Recovery, read_mapping
from skill_mcp_server.formats.parameters import read_parameters

# Blank lines and comments may stand above the fence. The quantifiers are possessive to keep the match linear.
_OPENING = re.compile(
    r"(?P<above>(?:[\s\u200b]++|<!--.*?-->|(?:#|//)[^\n]*+)*+)(?:-{3,}|—-?)[^\S\n]*+\n",
    re.DOTALL,
)
_CLOSING = re.compile(r"^(?:-{3,}|—-?|\.\.\.)[^\S\n]*+$", re.MULTILINE)
_INDENTED_CLOSING = re.compile(r"^[^\S\n]*+-{3,}[^\S\n]*+$", re.MULTILINE)
_NAMING_FIELD = re.compile(r"""^[ \t]*+["']?(?:name|description)["']?[ \t]*+[:：]""", re.MULTILINE | re.IGNORECASE)


class _Parts(NamedTuple):
    body: str
    body_line: int = 1
    frontmatter: str = ""
    frontmatter_line: int = 1


def read_instructions(text: str, *, path: str, default_name: str) -> Document:
    if not text.strip().strip("-"):
        raise FormatError("The file is empty.", fix="Write the skill's instructions in it, or delete it.")
    parts = _split_at_frontmatter(text) or _Parts(body=text.strip("\n"))
    recovery = _read_frontmatter(parts)
    header = Header(path, recovery.fields)
    if recovery.error:
        if not header.fields.get("name") and not header.fields.get("description"):
            raise recovery.error
        header.warn_of_invalid_yaml(recovery.error)
    meta = header.metadata("instructions", default_name=default_name, body=parts.body, parameters=_parameters(header))
    return Document(
        meta=meta,
        content=Content(parts.body),
        warnings=tuple(header.warnings),
        fields=recovery.fields,
        body_line=parts.body_line,
    )


def _read_frontmatter(parts: _Parts) -> Recovery:
    recovery = read_mapping(parts.frontmatter, first_line=parts.frontmatter_line)
    rewritten = with_json5_as_yaml(parts.frontmatter, is_valid_yaml=recovery.error is None)
    if rewritten == parts.frontmatter:
        return recovery
    # The error stands, because other readers will stumble over it.
    return recovery._replace(fields=read_mapping(rewritten, first_line=parts.frontmatter_line).fields)


def _parameters(header: Header) -> Json | None:
    try:
        return read_parameters(header.fields.get("parameters"), line=1)
    except FormatError:
        # Other hosts use this key in ways of their own, which must not cost the skill.
        return None


def _split_at_frontmatter(text: str) -> _Parts | None:
    """Returns the frontmatter and the body, or None for a file without frontmatter."""
    opening = _OPENING.match(text)
    if not opening:
        return None
    start = opening.end()
    closing = _CLOSING.search(text, start) or _INDENTED_CLOSING.search(text, start)
    end = closing.start() if closing else len(text)
    # Below a heading or a comment, `---` is as likely to be a rule across the page.
    if opening["above"].strip() and not _NAMING_FIELD.search(text, start, end):
        return None

    first_line = line_at(text, start)
    if not closing:
        raise FormatError("The frontmatter is never closed.", fix="End it with a line of `---`.", line=first_line - 1)
    frontmatter = text[start:end]
    if len(frontmatter.encode()) > limits.FRONTMATTER_BYTES:
        message = f"The frontmatter is over the limit of {limits.size(limits.FRONTMATTER_BYTES)}."
        raise FormatError(message, fix="Move the long fields into the body.", line=first_line)
    body = text[closing.end() :].lstrip("\n")
    body_line = line_at(text, len(text) - len(body))
    return _Parts(body=body.rstrip(), body_line=body_line, frontmatter=frontmatter, frontmatter_line=first_line)
