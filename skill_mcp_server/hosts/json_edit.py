"""Changes one member of a JSON document, and leaves every other character where it was."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from skill_mcp_server.formats.lenient_json import as_plain_json, blank_comments

_DECODER = json.JSONDecoder(strict=False)
_SEPARATORS = re.compile(r"[\s,:]*")
_INDENTED_KEY = re.compile(r'^(?P<indent>[ \t]+)"', re.MULTILINE)


class _Member(NamedTuple):
    """Says where a key and its value stand in the text."""

    key: str
    start: int
    value_start: int
    end: int


class _Object(NamedTuple):
    """Says where an object's braces and members stand in the text."""

    opening: int
    closing: int
    members: list[_Member]

    def member(self, key: str) -> _Member | None:
        for member in reversed(self.members):  # Of a repeated key, the last counts.
            if member.key == key:
                return member
        return None


def with_member(text: str, path: Sequence[str], value: Any) -> str:
    """Returns `text` with `value` at `path`. All of `path` but its last key must lead to an object."""
    *parent_path, key = path
    parent = _object_at(text, parent_path)
    indent_step = _indent_step(text)
    indent = _member_indent(text, parent, indent_step)
    written = json.dumps(value, indent=indent_step, ensure_ascii=False).replace("\n", f"\n{indent}")
    if existing := parent.member(key):
        return text[: existing.value_start] + written + text[existing.end :]
    return _append(text, parent, f"\n{indent}{json.dumps(key)}: {written}")


def without_member(text: str, path: Sequence[str]) -> str:
    """Returns `text` without the member at `path`, however often its key is repeated."""
    *parent_path, key = path
    while True:
        parent = _object_at(text, parent_path)
        member = parent.member(key)
        if member is None:
            return text
        text = _remove(text, parent, member)


def _append(text: str, parent: _Object, new_member: str) -> str:
    """Adds a member after the object's last member or comment."""
    before = text[: parent.closing].rstrip()
    after = text[len(before) :]
    brace_has_own_line = "\n" in text[len(before) : parent.closing]
    if not brace_has_own_line:
        after = f"\n{_indent_at(text, parent.opening)}{after}"
    if parent.members:
        last_end = parent.members[-1].end
        if _comma_after(text, last_end) is None:
            before = f"{before[:last_end]},{before[last_end:]}"
        else:  # The file's owner likes trailing commas.
            new_member += ","
    return before + new_member + after


def _remove(text: str, parent: _Object, member: _Member) -> str:
    """Removes a member and one comma: its own, or else the one before it."""
    before = text[: member.start]
    after = text[member.end :]
    index = parent.members.index(member)
    own_comma = _comma_after(text, member.end)
    if own_comma is not None:
        after = text[member.end : own_comma] + text[own_comma + 1 :]
    elif index > 0:
        previous_comma = _comma_after(text, parent.members[index - 1].end)
        if previous_comma is not None:
            before = text[:previous_comma] + text[previous_comma + 1 : member.start]
    # The line break above may be what ends a comment, so it goes only if another follows.
    if after.startswith("\n"):
        before = before.rstrip()
    return before + after


def _object_at(text: str, path: Sequence[str]) -> _Object:
    plain = as_plain_json(text)
    found = _scan_object(plain, plain.index("{"))
    for key in path:
        member = found.member(key)
        assert member
        found = _scan_object(plain, member.value_start)
    return found


def _scan_object(plain: str, opening: int) -> _Object:
    members = []
    position = _skip_separators(plain, opening + 1)
    while plain[position] != "}":
        key, key_end = _DECODER.raw_decode(plain, position)
        value_start = _skip_separators(plain, key_end)
        _, value_end = _DECODER.raw_decode(plain, value_start)
        members.append(_Member(key, start=position, value_start=value_start, end=value_end))
        position = _skip_separators(plain, value_end)
    return _Object(opening=opening, closing=position, members=members)


def _skip_separators(plain: str, position: int) -> int:
    separators = _SEPARATORS.match(plain, position)
    assert separators
    return separators.end()


def _comma_after(text: str, position: int) -> int | None:
    """Returns the position of the comma that comes next, past any spaces and comments."""
    rest = blank_comments(text[position:]).lstrip()
    if not rest.startswith(","):
        return None
    return len(text) - len(rest)


def _indent_step(text: str) -> str:
    """Returns what the file indents one level with."""
    first_key = _INDENTED_KEY.search(text)
    return first_key["indent"] if first_key else "  "


def _member_indent(text: str, parent: _Object, indent_step: str) -> str:
    if parent.members:
        last_start = parent.members[-1].start
        if "\n" in text[parent.opening : last_start]:
            return _indent_at(text, last_start)
    return _indent_at(text, parent.opening) + indent_step


def _indent_at(text: str, position: int) -> str:
    line_start = text.rfind("\n", 0, position) + 1
    line = text[line_start:position]
    return line.removesuffix(line.lstrip(" \t"))
