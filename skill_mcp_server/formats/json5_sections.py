"""Reads the `metadata` of skills that were written for OpenClaw, which is often JSON5 in the middle of the YAML."""

import json
import re
from typing import Any, NamedTuple

HOST_SECTIONS = ("openclaw", "clawdbot", "clawdis", "moltbot")
"""Other hosts keep a skill's requirements in these sections of `metadata`."""

_SECTION_KEY = re.compile(rf"^[ \t]*+(?:metadata|{'|'.join(HOST_SECTIONS)}):(?=\s*+\{{)", re.MULTILINE)
# YAML takes a comment, or `key:value` without a space, for text, and reports nothing.
_MISREAD_BY_YAML = re.compile(r"[\s,{\[]/[/*]|[{,]\s{0,40}\w{1,40}:[^\s/]")
# The parser needs about 40 ms for each thousand characters.
_MOST_CHARS = 8_000
_MOST_SECTIONS = 3


class Json5Object(NamedTuple):
    value: dict[str, Any]
    length: int
    """How many characters it took up."""


def read_json5_object(text: str) -> Json5Object | None:
    """Returns the object at the start of `text`, or None if there is none."""
    # Importing it takes over 10 ms, and few skills need it.
    import json5  # noqa: PLC0415

    try:
        value, _error, length = json5.parse(
            text[:_MOST_CHARS], consume_trailing=False, strict=False, parse_float=str, parse_constant=str
        )
    except (RecursionError, ValueError):
        return None
    return Json5Object(value, length) if isinstance(value, dict) else None


def with_json5_as_yaml(frontmatter: str, *, is_valid_yaml: bool) -> str:
    """Returns the frontmatter with its JSON5 sections written so that YAML reads them. Other lines keep their place."""
    position = 0
    for _ in range(_MOST_SECTIONS):
        key = _SECTION_KEY.search(frontmatter, position)
        if key is None:
            break
        position = key.end()
        rest = frontmatter[position:]
        if is_valid_yaml and not _MISREAD_BY_YAML.search(rest):
            break
        if section := read_json5_object(rest):
            line_ends = "\n" * rest.count("\n", 0, section.length)
            frontmatter = f"{frontmatter[:position]} {_as_yaml(section.value)}{line_ends}{rest[section.length :]}"
    return frontmatter


def _as_yaml(value: dict[str, Any]) -> str:
    text = json.dumps(value, ensure_ascii=False)
    # JSON may spell an emoji as two surrogates, which YAML refuses. This joins them.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
