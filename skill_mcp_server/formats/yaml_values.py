"""Parses YAML into plain values, within the limits, and keeps every scalar as it was typed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import FormatError
from skill_mcp_server.formats.fields import Fields, Unquoted

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_MERGE_KEY = "<<"


class YamlSyntaxError(FormatError):
    """The text is not YAML. Unlike a limit, this may be recovered from."""


class Budget:
    """Counts the nodes of one file, which may be parsed in several pieces, and enforces the limits."""

    def __init__(self) -> None:
        self.nodes = 0

    def spend(self, *, nodes: int, depth: int, line: int) -> None:
        self.nodes += nodes
        if self.nodes > limits.YAML_NODES:
            message = f"The YAML has more than the limit of {limits.YAML_NODES:,} nodes, with aliases expanded."
            raise FormatError(message, fix="Move the data into a file of its own.", line=line)
        if depth > limits.YAML_DEPTH:
            message = f"The YAML nests deeper than the limit of {limits.YAML_DEPTH} levels."
            raise FormatError(message, fix="Flatten it.", line=line)


def events(text: str) -> Iterator[yaml.Event]:
    """Yields the parser's events, from libyaml where it is installed."""
    parsed: Iterator[yaml.Event] = yaml.parse(text, _LOADER)
    return parsed


def parse(text: str, *, first_line: int = 1, budget: Budget | None = None) -> Any:
    """Returns the one document in `text`, or None if there is none."""
    builder = _Builder(first_line, budget or Budget())
    try:
        for event in events(text):
            builder.add(event)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(str(error.problem), first_line + _line_offset(error)) from None
    except (yaml.YAMLError, UnicodeError):
        raise _syntax_error("it holds a control character", first_line) from None

    documents = [document for document in builder.documents if document != ""]
    if len(documents) > 1:
        raise FormatError("The file holds several YAML documents.", fix="Give each a file of its own.")
    return documents[0] if documents else None


def _line_offset(error: yaml.MarkedYAMLError) -> int:
    # For a quote or bracket that is never closed, the place where it opened is the useful one.
    if error.context_mark and re.search("quoted|flow|simple key", error.context or ""):
        return error.context_mark.line
    if error.problem_mark:
        return error.problem_mark.line
    return 0


def _syntax_error(problem: str, line: int) -> YamlSyntaxError:
    fix = "Check the indentation and brackets, and put text that has ': ' or starts with a symbol in quotes."
    return YamlSyntaxError(f"The YAML is invalid: {problem}.", fix=fix, line=line)


@dataclass(slots=True)
class _Anchored:
    """Holds a value that an alias may repeat, with what each repetition costs."""

    value: Any
    nodes: int
    height: int


@dataclass(slots=True)
class _OpenCollection:
    """Collects the items of a list or a mapping whose end has not been reached."""

    value: Any
    anchor: str | None = None
    nodes_before: int = 0
    height: int = 1
    """The levels of collections in it, counting itself."""
    pending_key: str | None = None
    key_line: int = 0

    def add(self, item: Any, *, height: int, line: int) -> None:
        if height >= self.height:
            self.height = height + 1
        if isinstance(self.value, list):
            self.value.append(item)
        elif self.pending_key is None:
            if not isinstance(item, str):
                raise _syntax_error("a value that starts with {{ or [[ needs quotes", line)
            self.pending_key = str(item)
            self.key_line = line
        else:
            if self.pending_key == _MERGE_KEY:
                self._merge(item)
            else:
                self.value.put(self.pending_key, item, self.key_line)
            self.pending_key = None

    def _merge(self, item: Any) -> None:
        """Takes the missing keys from one mapping or a list of them. With any other value, `<<` is a plain key."""
        sources = item if isinstance(item, list) else [item]
        if not all(isinstance(source, dict) for source in sources):
            self.value.put(_MERGE_KEY, item, self.key_line)
            return
        for source in sources:
            for key, value in source.items():
                self.value.setdefault(key, value)


class _Builder:
    """Builds values event by event, so that a bomb is refused before it is expanded."""

    def __init__(self, first_line: int, budget: Budget) -> None:
        self.documents: list[Any] = []
        self._first_line = first_line
        self._budget = budget
        self._current = _OpenCollection(self.documents)
        self._parents: list[_OpenCollection] = []
        self._anchors: dict[str, _Anchored] = {}

    def add(self, event: yaml.Event) -> None:
        line = self._first_line
        if event.start_mark:
            line += event.start_mark.line
        if isinstance(event, yaml.ScalarEvent):
            self._add_scalar(event, line)
        elif isinstance(event, yaml.CollectionStartEvent):
            self._open_collection(event, line)
        elif isinstance(event, yaml.CollectionEndEvent):
            self._close_collection(line)
        elif isinstance(event, yaml.AliasEvent):
            self._add_alias(event, line)

    def _add_scalar(self, event: yaml.ScalarEvent, line: int) -> None:
        self._budget.spend(nodes=1, depth=0, line=line)
        value = event.value if event.style else Unquoted(event.value)
        if event.anchor is not None:
            self._anchors[event.anchor] = _Anchored(value, nodes=1, height=0)
        self._current.add(value, height=0, line=line)

    def _open_collection(self, event: yaml.CollectionStartEvent, line: int) -> None:
        empty = Fields() if isinstance(event, yaml.MappingStartEvent) else []
        self._parents.append(self._current)
        self._current = _OpenCollection(empty, anchor=event.anchor, nodes_before=self._budget.nodes)
        self._budget.spend(nodes=1, depth=len(self._parents), line=line)

    def _close_collection(self, line: int) -> None:
        closed = self._current
        self._current = self._parents.pop()
        if closed.anchor is not None:
            nodes = self._budget.nodes - closed.nodes_before
            self._anchors[closed.anchor] = _Anchored(closed.value, nodes=nodes, height=closed.height)
        self._current.add(closed.value, height=closed.height, line=line)

    def _add_alias(self, event: yaml.AliasEvent, line: int) -> None:
        if event.anchor not in self._anchors:
            raise _syntax_error(f"*{event.anchor} refers to no anchor", line)
        anchored = self._anchors[event.anchor]
        self._budget.spend(nodes=anchored.nodes, depth=len(self._parents) + anchored.height, line=line)
        self._current.add(anchored.value, height=anchored.height, line=line)
