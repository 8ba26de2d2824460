"""YAML to plain values, within the limits, with every scalar kept as it was typed.

`version: 1.10` and `name: no` are text to their authors. `typed` gives numbers and booleans where they are wanted.
"""

import math
import re
from dataclasses import dataclass
from typing import Any

import yaml

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import FormatError

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})")
_FLOAT = re.compile(r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_SWITCH_WORDS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_NO_KEY = object()


class Bare(str):
    """A scalar without quotes, which may mean a number, a boolean or null."""

    __slots__ = ()


class Fields(dict[str, Any]):
    """A mapping that remembers the line of each key."""

    def __init__(self, values: dict[str, Any] | None = None) -> None:
        super().__init__(values or {})
        self.lines: dict[str, int] = {}
        self.repeated: list[str] = []

    def put(self, key: str, value: Any, line: int) -> None:
        if key in self and self[key] != value:
            self.repeated.append(key)
        self[key] = value
        self.lines[key] = line

    def line_of(self, key: str) -> int:
        return self.lines.get(key, 1)


class YamlSyntaxError(FormatError):
    """Unlike a limit, this may be recovered from."""


@dataclass(slots=True)
class _Open:
    """A collection whose end has not been reached."""

    value: Any
    anchor: str | None
    nodes_before: int
    height: int = 1
    key: Any = _NO_KEY
    key_line: int = 0


class Budget:
    """The nodes of one file, which may be parsed in several pieces."""

    def __init__(self) -> None:
        self.nodes = 0

    def spend(self, nodes: int, depth: int, line: int) -> None:
        self.nodes += nodes
        if self.nodes > limits.YAML_NODES:
            message = f"The YAML has more than the limit of {limits.YAML_NODES:,} nodes, with aliases expanded."
            raise FormatError(message, fix="Move the data into a file of its own.", line=line)
        if depth > limits.YAML_DEPTH:
            message = f"The YAML nests deeper than the limit of {limits.YAML_DEPTH} levels."
            raise FormatError(message, fix="Flatten it.", line=line)


def parse(text: str, *, first_line: int = 1, budget: Budget | None = None) -> Any:
    """The one document in `text`. It is built from events, so that a bomb is refused before it is expanded."""
    try:
        return _build(text, first_line, budget or Budget())
    except yaml.MarkedYAMLError as error:
        # For a quote or bracket that is never closed, the place where it opened is the useful one.
        unclosed = error.context_mark and re.search("quoted|flow|simple key", error.context or "")
        mark = error.context_mark if unclosed else error.problem_mark
        raise _syntax_error(str(error.problem), first_line + (mark.line if mark else 0)) from None
    except (yaml.YAMLError, UnicodeError):
        raise _syntax_error("it holds a control character", first_line) from None


def _syntax_error(problem: str, line: int) -> YamlSyntaxError:
    fix = "Check the indentation and brackets, and put text that has ': ' or starts with a symbol in quotes."
    return YamlSyntaxError(f"The YAML is invalid: {problem}.", fix=fix, line=line)


def _build(text: str, first_line: int, budget: Budget) -> Any:
    documents: list[Any] = []
    stack = [_Open(documents, None, 0)]
    anchors: dict[str | None, tuple[Any, int, int]] = {}
    for event in yaml.parse(text, _LOADER):
        line = first_line + (event.start_mark.line if event.start_mark else 0)
        if isinstance(event, yaml.ScalarEvent):
            budget.spend(1, 0, line)
            node = anchors[event.anchor] = (event.value if event.style else Bare(event.value)), 1, 0
        elif isinstance(event, yaml.CollectionStartEvent):
            empty = Fields() if isinstance(event, yaml.MappingStartEvent) else []
            stack.append(_Open(empty, event.anchor, budget.nodes))
            budget.spend(1, len(stack) - 1, line)
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            done = stack.pop()
            node = anchors[done.anchor] = done.value, budget.nodes - done.nodes_before, done.height
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise _syntax_error(f"*{event.anchor} refers to no anchor", line)
            node = anchors[event.anchor]
            budget.spend(node[1], len(stack) - 1 + node[2], line)
        else:
            continue
        _attach(stack[-1], node[0], line)
        stack[-1].height = max(stack[-1].height, node[2] + 1)

    documents = [document for document in documents if document != ""]
    if len(documents) > 1:
        raise FormatError("The file holds several YAML documents.", fix="Give each a file of its own.")
    return documents[0] if documents else None


def _attach(parent: _Open, value: Any, line: int) -> None:
    if isinstance(parent.value, list):
        parent.value.append(value)
    elif parent.key is _NO_KEY:
        if not isinstance(value, str):
            raise _syntax_error("a value that starts with {{ or [[ needs quotes", line)
        parent.key, parent.key_line = value, line
    else:
        merged = value if isinstance(value, list) else [value]
        if parent.key == "<<" and all(isinstance(each, dict) for each in merged):
            for each in merged:
                parent.value.update({key: item for key, item in each.items() if key not in parent.value})
        else:
            parent.value.put(str(parent.key), value, parent.key_line)
        parent.key = _NO_KEY


def typed(value: Any) -> Any:
    """`value` as JSON data, reading bare scalars as YAML 1.2 does. Dates and `007` stay text."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    if not isinstance(value, Bare):
        return value
    if value.lower() in _WORDS:
        return _WORDS[value.lower()]
    if _INTEGER.fullmatch(value):
        return int(value)
    return float(value) if _FLOAT.fullmatch(value) and math.isfinite(float(value)) else str(value)


def as_text(value: Any) -> str:
    """A scalar as it was typed. Null and collections give the empty string."""
    if value is None or isinstance(value, dict | list) or (isinstance(value, Bare) and value in ("null", "~")):
        return ""
    return str(value).strip()


def as_switch(value: Any) -> bool | None:
    return _SWITCH_WORDS.get(as_text(value).lower())
