"""Changes one member of a JSON document, and leaves every other character where it was."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from skill_mcp_server.formats.lenient_json import blanked

_DECODER = json.JSONDecoder(strict=False)
_GAP = re.compile(r"[\s,:]*")


class _Member(NamedTuple):
    key: str
    start: int
    value_start: int
    end: int


def with_member(text: str, path: Sequence[str], value: Any) -> str:
    """All of `path` but its last key must lead to an object."""
    opening, members, closing = _object_at(text, path[:-1])
    step = found[1] if (found := re.search(r'(?m)^([ \t]+)"', text)) else "  "
    outer = _indent_at(text, opening)
    on_own_lines = members and "\n" in text[opening : members[-1].start]
    indent = _indent_at(text, members[-1].start) if on_own_lines else outer + step
    written = json.dumps(value, indent=step, ensure_ascii=False).replace("\n", f"\n{indent}")
    if existing := _named(members, path[-1]):
        return text[: existing.value_start] + written + text[existing.end :]

    at = len(text[:closing].rstrip())
    ending = "" if "\n" in text[at:closing] else f"\n{outer}"
    added = f"\n{indent}{json.dumps(path[-1])}: {written}"
    if not members:
        return text[:at] + added + ending + text[at:]
    last = members[-1].end
    if _comma_after(text, last) is None:
        return f"{text[:last]},{text[last:at]}{added}{ending}{text[at:]}"
    return f"{text[:at]}{added},{ending}{text[at:]}"


def without_member(text: str, path: Sequence[str]) -> str:
    while member := _named(members := _object_at(text, path[:-1])[1], path[-1]):
        place = members.index(member)
        comma = _comma_after(text, member.end)
        if comma is None and place:
            comma = _comma_after(text, members[place - 1].end)
        before, after = text[: member.start], text[member.end :]
        if comma is not None and comma >= member.end:
            after = text[member.end : comma] + text[comma + 1 :]
        elif comma is not None:
            before = text[:comma] + text[comma + 1 : member.start]
        # The line break above may be what ends a comment, so it goes only if another follows.
        text = (before.rstrip() if after.startswith("\n") else before) + after
    return text


def _object_at(text: str, path: Sequence[str]) -> tuple[int, list[_Member], int]:
    """Its opening brace, its members and its closing brace."""
    plain = blanked(text)
    opening = plain.index("{")
    members, closing = _members(plain, opening)
    for key in path:
        member = _named(members, key)
        assert member
        opening = member.value_start
        members, closing = _members(plain, opening)
    return opening, members, closing


def _members(plain: str, opening: int) -> tuple[list[_Member], int]:
    members, at = [], opening + 1
    while plain[at := _past_gap(plain, at)] != "}":
        key, key_end = _DECODER.raw_decode(plain, at)
        value_start = _past_gap(plain, key_end)
        members.append(_Member(key, at, value_start, _DECODER.raw_decode(plain, value_start)[1]))
        at = members[-1].end
    return members, at


def _named(members: list[_Member], key: str) -> _Member | None:
    """Of a repeated key, the last counts."""
    return next((member for member in reversed(members) if member.key == key), None)


def _past_gap(plain: str, at: int) -> int:
    gap = _GAP.match(plain, at)
    assert gap
    return gap.end()


def _comma_after(text: str, at: int) -> int | None:
    rest = blanked(text[at:], commas=False).lstrip()
    return len(text) - len(rest) if rest.startswith(",") else None


def _indent_at(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip(" \t"))]
