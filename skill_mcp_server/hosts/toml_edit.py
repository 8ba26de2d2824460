"""Changes one member of a TOML document.

To tomlkit, the comments above a table are the end of the one before. Here they stay with the table that they describe.
"""

from collections.abc import Sequence
from typing import Any

import tomlkit


def with_member(text: str, path: Sequence[str], value: Any) -> str:
    document, table = _table_at(text, path[:-1])
    is_new = path[-1] not in table
    table[path[-1]] = value
    edited = tomlkit.dumps(document)
    before, after = text.splitlines(keepends=True), edited.splitlines(keepends=True)
    at = _first_difference(before, after)
    end = at + len(after) - len(before)
    if not is_new or at == len(before) or after[end:] != before[at:]:
        return edited
    start = at - len(_closing_lines(before[:at]))
    added = "".join(after[at:end]).strip("\n") + "\n"
    gap = "\n" * (start > 0 and added.startswith("["))
    return "".join([*before[:start], gap, added, *before[start:]])


def without_member(text: str, path: Sequence[str]) -> str:
    document, table = _table_at(text, path[:-1])
    removed = table[path[-1]].as_string() if isinstance(table[path[-1]], tomlkit.items.Table) else ""
    del table[path[-1]]
    after = tomlkit.dumps(document).splitlines(keepends=True)
    at = _first_difference(text.splitlines(keepends=True), after)
    comments = "".join(_closing_lines(removed.splitlines(keepends=True))).lstrip("\n")
    return "".join([*after[:at], comments, *after[at:]])


def _table_at(text: str, path: Sequence[str]) -> tuple[tomlkit.TOMLDocument, Any]:
    document = tomlkit.parse(text)
    table: Any = document
    for key in path:
        table = table[key]
    return document, table


def _first_difference(before: list[str], after: list[str]) -> int:
    pairs = list(zip(before, after, strict=False))
    return next((at for at, (old, new) in enumerate(pairs) if old != new), len(pairs))


def _closing_lines(lines: list[str]) -> list[str]:
    """The comments and blank lines after the last value."""
    last_value = max((at for at, line in enumerate(lines) if line.strip()[:1] not in ("", "#")), default=-1)
    return lines[last_value + 1 :]
