"""Shows how two versions of a skill differ, and joins the user's edits with a new version."""

import difflib
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from skill_mcp_server.core.guard import Confined
from skill_mcp_server.core.programs import find_program
from skill_mcp_server.core.text import quote, visible
from skill_mcp_server.library.contents import Files, Hashes, differing, hashes_of
from skill_mcp_server.management.library.facts import main_files, text_of
from skill_mcp_server.sources.repositories import has_git

# Comparing takes time that grows with the square of the length.
_MOST_LINES_COMPARED = 5000
_MERGE_SECONDS = 30


def diff_of(before: Files, after: Files) -> str:
    """Returns a unified diff, the main file first, in which no character is invisible."""
    names = differing(hashes_of(before), hashes_of(after))
    main = main_files(after)
    names.sort(key=lambda name: name not in main)
    lines = [line for name in names for line in _file_diff(name, before.get(name), after.get(name))]
    return "\n".join(visible(line.expandtabs(4)) for line in lines)


def _file_diff(name: str, before: Confined | None, after: Confined | None) -> Iterator[str]:
    yield f"=== {name} ({'new' if before is None else 'deleted' if after is None else 'changed'})"
    old = text_of(before) if before else ""
    new = text_of(after) if after else ""
    if old is None or new is None:
        yield "It is binary or too large, so it is not shown."
    elif old == new:
        yield "Only its encoding or its line ends differ." if old else "It is empty."
    elif max(old.count("\n"), new.count("\n")) > _MOST_LINES_COMPARED:
        yield "It is too long to compare, so here is all of the new version."
        yield from (f"+{line}" for line in _lines(new))
    else:
        _old_name, _new_name, *lines = difflib.unified_diff(_lines(old), _lines(new), lineterm="")
        yield from lines


def _lines(text: str) -> list[str]:
    return text.split("\n") if text else []


def merged(
    *, mine: Files, theirs: Files, base: Hashes, base_files: Callable[[], Files], scratch: Path
) -> tuple[Files, list[str]]:
    """Returns the new version with the user's edits in it, and a remark on each edit.

    `base` describes the version that both started from. Its files are asked for only if both changed the same one.
    """
    my_hashes, their_hashes = hashes_of(mine), hashes_of(theirs)
    files, set_aside, remarks = dict(theirs), {}, []
    for number, name in enumerate(differing(base, my_hashes)):
        if my_hashes.get(name) == their_hashes.get(name):
            continue
        files.pop(name, None)
        if name in mine:
            files[name] = mine[name]
        if name not in theirs or their_hashes[name] == base.get(name):
            remarks.append(f"Your change to {quote(name)} is kept.")
        elif name in mine and (joined := _joined(mine[name], base_files().get(name), theirs[name])):
            files[name] = Confined(scratch, scratch / f"merged-{number}")
            files[name].write(joined, mode=mine[name].path.stat().st_mode & 0o777)
            remarks.append(f"Your change to {quote(name)} is joined with the new one.")
        else:
            set_aside[f"{name}.upstream"] = theirs[name]
            remarks.append(
                f"You and its author have both changed {quote(name)}. Yours stays in use, and the author's is put "
                f"beside it as {quote(name + '.upstream')}."
            )
    return files | set_aside, remarks


def _joined(mine: Confined, base: Confined | None, theirs: Confined) -> bytes | None:
    """Returns None unless the changes lie on different lines."""
    if base is None or not has_git():
        return None
    command = [str(find_program("git")), "merge-file", "--stdout", str(mine.path), str(base.path), str(theirs.path)]
    try:
        return subprocess.run(
            command, input=b"", capture_output=True, cwd=base.path.anchor, timeout=_MERGE_SECONDS, check=True
        ).stdout
    except subprocess.SubprocessError:
        return None
