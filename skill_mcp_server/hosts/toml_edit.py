"""Changes one member of a TOML document.

To tomlkit, the comments above a table are the end of the one before. Here they stay with the table that they describe.
"""

from collections.abc import Sequence
from typing import Any

import tomlkit


def with_member(text: str, path: Sequence[str], value: Any) -> str:
    """Returns `text` with `value` at `path`. All of `path` but its last key must lead to a table."""
    *parent_path, key = path
    document = tomlkit.parse(text)
    table = _table_at(document, parent_path)
    is_new = key not in table
    table[key] = value
    edited = tomlkit.dumps(document)
    if is_new:
        return _move_addition_above_comments(text, edited)
    return edited


def without_member(text: str, path: Sequence[str]) -> str:
    """Returns `text` without the member at `path`, but with the comments that stood above the next table."""
    *parent_path, key = path
    document = tomlkit.parse(text)
    table = _table_at(document, parent_path)
    comments = ""
    if isinstance(table[key], tomlkit.items.Table):
        removed_lines = _lines(table[key].as_string())
        comments = "".join(_trailing_comments(removed_lines)).lstrip("\n")
    del table[key]
    lines = _lines(tomlkit.dumps(document))
    lines.insert(_first_difference(_lines(text), lines), comments)
    return "".join(lines)


def _move_addition_above_comments(original: str, edited: str) -> str:
    """Moves the lines that tomlkit inserted, so that they do not part a table from the comments above it."""
    old_lines, new_lines = _lines(original), _lines(edited)
    start = _first_difference(old_lines, new_lines)
    end = start + len(new_lines) - len(old_lines)
    is_at_end = start == len(old_lines)
    is_one_insertion = new_lines[end:] == old_lines[start:]
    if is_at_end or not is_one_insertion:
        return edited
    addition = "".join(new_lines[start:end]).strip("\n") + "\n"
    above_comments = start - len(_trailing_comments(old_lines[:start]))
    if above_comments > 0 and addition.startswith("["):
        addition = "\n" + addition
    old_lines.insert(above_comments, addition)
    return "".join(old_lines)


def _table_at(document: tomlkit.TOMLDocument, path: Sequence[str]) -> Any:
    table: Any = document
    for key in path:
        table = table[key]
    return table


def _lines(text: str) -> list[str]:
    return text.splitlines(keepends=True)


def _first_difference(old_lines: list[str], new_lines: list[str]) -> int:
    shared_length = min(len(old_lines), len(new_lines))
    for index in range(shared_length):
        if old_lines[index] != new_lines[index]:
            return index
    return shared_length


def _trailing_comments(lines: list[str]) -> list[str]:
    """Returns the comments and blank lines after the last value."""
    start = len(lines)
    while start > 0 and _is_comment_or_blank(lines[start - 1]):
        start -= 1
    return lines[start:]


def _is_comment_or_blank(line: str) -> bool:
    content = line.strip()
    return not content or content.startswith("#")
