"""Reads JSON as people write it by hand: with comments, trailing commas and line breaks inside strings."""

import json
import re
from typing import Any

from skill_mcp_server.core.errors import FormatError

# Strings are matched first, so that nothing inside one is touched. An unclosed one runs to the end, to stay linear.
_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(?P<not_json>//[^\n]*|#[^\n]*|/\*.*?(?:\*/|\Z)|\xa0)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|(?P<not_json>,)(?=\s*+[\]}}])", re.DOTALL)


def blank_comments(text: str) -> str:
    """Returns `text` with spaces for its comments, so that all else keeps its position."""
    return _COMMENT.sub(_blank, text)


def as_plain_json(text: str) -> str:
    """Returns `text` with spaces for its comments and trailing commas, so that all else keeps its position."""
    return _TRAILING_COMMA.sub(_blank, blank_comments(text))


def read_object(text: str, *, floats_as_text: bool = False) -> dict[str, Any]:
    parse_float = str if floats_as_text else None
    try:
        value = json.loads(as_plain_json(text), strict=False, parse_float=parse_float)
    except json.JSONDecodeError as error:
        fix = "Put keys and text in straight double quotes, with a comma between items."
        raise FormatError(f"The JSON is invalid: {error.msg}.", fix=fix, line=error.lineno) from None
    except (RecursionError, ValueError):
        raise FormatError("The JSON nests too deeply, or holds a huge number.", fix="Simplify it.") from None
    if not isinstance(value, dict):
        raise FormatError("The JSON is not an object.", fix='Write it as {"key": value}.')
    return value


def _blank(match: re.Match[str]) -> str:
    if match["not_json"]:
        return re.sub(r"[^\n]", " ", match[0])
    return match[0]
