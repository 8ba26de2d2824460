"""Finds JSON that nests too deeply, and makes it readable, so that it can be refused with a reason."""

import re
from typing import Any

from skill_mcp_server.core import limits

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)
# This is below the 200 levels that the SDK can parse, and so far above the limits that what was cut is still refused.
_DEEPEST_PARSED = limits.UPSTREAM_DEPTH + 50


def values_at_depth(data: Any, depth: int) -> list[Any]:
    """Returns the values that lie inside exactly `depth` lists or objects. No depth overflows the stack."""
    level = [data]
    for _ in range(depth):
        below: list[Any] = []
        for value in level:
            if isinstance(value, dict):
                below += value.values()
            elif isinstance(value, list):
                below += value
        if not below:
            return []
        level = below
    return level


def without_deepest_parts(text: str) -> str:
    """Returns JSON text with null for each list or object that lies too deep for a parser."""
    if text.count("[") + text.count("{") < _DEEPEST_PARSED:
        return text
    kept = []
    kept_from = 0
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[0] in ("[", "{"):
            depth += 1
            if depth == _DEEPEST_PARSED:
                kept += [text[kept_from : token.start()], "null"]
                kept_from = len(text)
        elif token[0] in ("]", "}"):
            if depth == _DEEPEST_PARSED:
                kept_from = token.end()
            depth -= 1
    return "".join(kept) + text[kept_from:]
