"""Shows how two versions of a skill differ."""

import difflib
from collections.abc import Iterator

from skill_mcp_server.core.guard import Confined
from skill_mcp_server.core.text import visible
from skill_mcp_server.library.contents import Files, differing, hashes_of
from skill_mcp_server.management.library.facts import main_files, text_of

# Comparing takes time that grows with the square of the length.
_MOST_LINES_COMPARED = 5000


def diff_of(before: Files, after: Files) -> str:
    """Returns a unified diff, the main file first, in which no character is invisible."""
    names = differing(hashes_of(before), hashes_of(after))
    main = main_files(after)
    names.sort(key=lambda name: name not in main)
    lines = [line for name in names for line in _file_diff(name, before.get(name), after.get(name))]
    return "\n".join(visible(line.expandtabs(4)) for line in lines)


def _file_diff(name: str, before: Confined | None, after: Confined | None) -> Iterator[str]:
    if before is None:
        yield f"=== {name} (new)"
    elif after is None:
        yield f"=== {name} (deleted)"
    else:
        yield f"=== {name} (changed)"

    old = text_of(before) if before else ""
    new = text_of(after) if after else ""
    if old is None or new is None:
        yield "It is binary or too large, so it is not shown."
    elif _lines(old) == _lines(new):
        yield "Only its encoding or its line ends differ." if old else "It is empty."
    elif max(old.count("\n"), new.count("\n")) > _MOST_LINES_COMPARED:
        yield "It is too long to compare, so here is all of the new version."
        yield from (f"+{line}" for line in _lines(new))
    else:
        _old_name, _new_name, *lines = difflib.unified_diff(_lines(old), _lines(new), lineterm="")
        yield from lines
        if before and after and _has_crlf(before) != _has_crlf(after):
            yield "Its line ends change too."


def _has_crlf(file: Confined) -> bool:
    with file.open() as opened:
        return b"\r\n" in opened.read()


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []
