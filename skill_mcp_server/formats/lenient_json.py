"""JSON as people write it by hand: with comments, trailing commas and line breaks inside strings."""

import json
import re
from typing import Any

from skill_mcp_server.core.errors import FormatError

# Strings are matched first, so that nothing inside one is touched. An unclosed one runs to the end, to stay linear.
_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\n]*|#[^\n]*|/\*.*?(?:\*/|\Z)|\xa0)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*+[\]}}])", re.DOTALL)


def blanked(text: str, *, commas: bool = True) -> str:
    """`text` with spaces for its comments and trailing commas, so that all else keeps its position."""
    for pattern in (_COMMENT, _TRAILING_COMMA) if commas else (_COMMENT,):
        text = pattern.sub(lambda match: re.sub(r"[^\n]", " ", match[0]) if match[1] else match[0], text)
    return text


def read_object(text: str, *, floats_as_text: bool = False) -> dict[str, Any]:
    try:
        value = json.loads(blanked(text), strict=False, parse_float=str if floats_as_text else None)
    except json.JSONDecodeError as error:
        fix = "Put keys and text in straight double quotes, with a comma between items."
        raise FormatError(f"The JSON is invalid: {error.msg}.", fix=fix, line=error.lineno) from None
    except (RecursionError, ValueError):
        raise FormatError("The JSON nests too deeply, or holds a huge number.", fix="Simplify it.") from None
    if not isinstance(value, dict):
        raise FormatError("The JSON is not an object.", fix='Write it as {"key": value}.')
    return value
