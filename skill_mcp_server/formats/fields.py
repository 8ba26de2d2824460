"""Holds a header's values as they were typed, and converts them where a type is wanted.

`version: 1.10` and `name: no` are text to their authors. `typed` gives numbers and booleans where they are wanted.
"""

import math
import re
from typing import Any

_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})")
_FLOAT = re.compile(r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?")
_CONSTANTS = {"true": True, "false": False, "null": None, "~": None, "": None}
_ON_WORDS = ("true", "yes", "on", "1")
_OFF_WORDS = ("false", "no", "off", "0")


class Unquoted(str):
    """Marks a scalar that was written without quotes, and so may mean a number, a boolean or null."""

    __slots__ = ()


class Fields(dict[str, Any]):
    """Maps keys to values, and remembers the line of each key."""

    def __init__(self, values: dict[str, Any] | None = None) -> None:
        super().__init__(values or {})
        self.lines: dict[str, int] = {}
        self.repeated: list[str] = []
        """The keys that were given again with another value."""

    def put(self, key: str, value: Any, line: int) -> None:
        if key in self and self[key] != value:
            self.repeated.append(key)
        self[key] = value
        self.lines[key] = line

    def line_of(self, key: str) -> int:
        return self.lines.get(key, 1)


def key_lines(mapping: dict[str, Any]) -> dict[str, int]:
    """Returns the line of each key, if the mapping remembers them."""
    return mapping.lines if isinstance(mapping, Fields) else {}


def is_quoted(value: Any) -> bool:
    """Says whether `value` is text that was written in quotes or as a block."""
    return type(value) is str


def typed(value: Any) -> Any:
    """Returns `value` as JSON data, reading unquoted scalars as YAML 1.2 does. Dates and `007` stay text."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    if not isinstance(value, Unquoted):
        return value
    if value.lower() in _CONSTANTS:
        return _CONSTANTS[value.lower()]
    if _INTEGER.fullmatch(value):
        return int(value)
    if _FLOAT.fullmatch(value) and math.isfinite(float(value)):
        return float(value)
    return str(value)


def as_text(value: Any) -> str:
    """Returns a scalar as it was typed. Null and collections give an empty text."""
    if value is None or isinstance(value, dict | list):
        return ""
    if isinstance(value, Unquoted) and value in ("null", "~"):
        return ""
    return str(value).strip()


def as_switch(value: Any) -> bool | None:
    """Returns what a word such as `yes` or `off` means, or None for any other value."""
    word = as_text(value).lower()
    if word in _ON_WORDS:
        return True
    if word in _OFF_WORDS:
        return False
    return None
