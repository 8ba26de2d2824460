"""Reads the frontmatter of a SKILL.md by the rules of MCP's skills extension.

A host that uses the extension reads the file itself, and drops a skill whose listed frontmatter differs from what it
finds. So nothing is forgiven here, unlike in `lenient_yaml`: values follow YAML 1.2's core schema and must fit in JSON.
"""

import math
import re
from collections.abc import Iterator
from typing import Any

import yaml

from skill_mcp_server.core.text import quote
from skill_mcp_server.formats.yaml_values import events

# These are the hosts' limits, so they do not follow `core.limits`.
_MOST_CHARACTERS = 64 * 1024
_MOST_LEVELS = 32

_FENCE = re.compile(r"---[ \t]*\r?")
# Each of these is a line break, or invisible, to only some YAML parsers.
_UNPORTABLE_CHARACTER = re.compile(r"\r(?!\n)|[\N{NEXT LINE}\N{LINE SEPARATOR}\N{PARAGRAPH SEPARATOR}\ufeff]")

# The core schema is in section 10.3.2 of the YAML 1.2.2 specification.
_CONSTANTS = {
    **dict.fromkeys(("null", "Null", "NULL", "~", ""), None),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_DECIMAL = re.compile(r"[-+]?\d+", re.ASCII)
_OCTAL = re.compile(r"0o[0-7]+")
_HEXADECIMAL = re.compile(r"0x[\da-fA-F]+", re.ASCII)
_FLOAT = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_INFINITY = re.compile(r"[-+]?\.(inf|Inf|INF)")
_NOT_A_NUMBER = (".nan", ".NaN", ".NAN")


def read_strict_frontmatter(data: bytes) -> dict[str, Any]:
    """Returns the frontmatter as JSON data. Raises `ValueError` for a file that a host would refuse."""
    text = _frontmatter_text(data.decode("utf-8-sig"))
    if len(text) > _MOST_CHARACTERS:
        raise ValueError(f"The frontmatter is over the limit of {_MOST_CHARACTERS:,} characters.")
    if found := _UNPORTABLE_CHARACTER.search(text):
        raise ValueError(f"The frontmatter holds the character U+{ord(found[0]):04X}.")
    try:
        documents = _Reader(events(text)).documents()
    except (yaml.YAMLError, OverflowError) as error:
        raise ValueError(f"The YAML is invalid: {error}") from None
    match documents:
        case [dict() as fields]:
            return fields
        case _:
            raise ValueError("The frontmatter is not one list of `key: value` fields.")


def _frontmatter_text(text: str) -> str:
    """Returns everything above the closing fence. The opening one is kept, since it starts the YAML document."""
    opening, *lines = text.split("\n")
    if not _FENCE.fullmatch(opening):
        raise ValueError("The first line is not `---`.")
    kept = [opening]
    for line in lines:
        if _FENCE.fullmatch(line):
            return "\n".join(kept) + "\n"
        kept.append(line)
    raise ValueError("The frontmatter is never closed.")


class _Reader:
    """Turns the parser's events into JSON data.

    `yaml_values.parse` cannot do this, since it expands aliases, merges `<<` and drops tags without a trace.
    """

    def __init__(self, stream: Iterator[yaml.Event]) -> None:
        self._stream = stream

    def documents(self) -> list[Any]:
        documents = []
        for event in self._stream:
            if isinstance(event, yaml.NodeEvent):
                documents.append(self._value(event, level=1))
        return documents

    def _value(self, event: yaml.Event, *, level: int) -> Any:
        """Returns the value that starts with `event`."""
        _refuse_alias_or_tag(event)
        if isinstance(event, yaml.ScalarEvent):
            return _text(event) if event.style else _core_schema_value(event.value)
        if level > _MOST_LEVELS:
            raise ValueError(f"The YAML nests deeper than the limit of {_MOST_LEVELS} levels.")
        if isinstance(event, yaml.MappingStartEvent):
            return self._mapping(level)
        return [self._value(item, level=level + 1) for item in self._until_collection_ends()]

    def _mapping(self, level: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for event in self._until_collection_ends():
            _refuse_alias_or_tag(event)
            if not isinstance(event, yaml.ScalarEvent):
                raise ValueError("A key is not text.")
            key = _text(event)
            if key in mapping:
                raise ValueError(f"The key {quote(key)} appears twice.")
            mapping[key] = self._value(next(self._stream), level=level + 1)
        return mapping

    def _until_collection_ends(self) -> Iterator[yaml.Event]:
        for event in self._stream:
            if isinstance(event, yaml.CollectionEndEvent):
                return
            yield event


def _refuse_alias_or_tag(event: yaml.Event) -> None:
    if isinstance(event, yaml.AliasEvent):
        raise ValueError(f"The frontmatter uses the alias *{event.anchor}.")
    if isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent) and event.tag:
        raise ValueError(f"The frontmatter uses the tag {quote(event.tag)}.")


def _text(event: yaml.ScalarEvent) -> str:
    # Without libyaml, an escape such as "\ud800" gets this far.
    if re.search(r"[\ud800-\udfff]", event.value):
        raise ValueError("The frontmatter holds half of a surrogate pair.")
    return event.value


def _core_schema_value(written: str) -> Any:
    """Returns what a scalar without quotes means."""
    if written in _CONSTANTS:
        return _CONSTANTS[written]
    if _DECIMAL.fullmatch(written):
        return int(written)
    if _OCTAL.fullmatch(written):
        return int(written, 8)
    if _HEXADECIMAL.fullmatch(written):
        return int(written, 16)
    is_float = _FLOAT.fullmatch(written)
    if is_float and math.isfinite(float(written)):
        return float(written)
    if is_float or _INFINITY.fullmatch(written) or written in _NOT_A_NUMBER:
        raise ValueError(f"JSON cannot hold the number {quote(written)}.")
    return written
