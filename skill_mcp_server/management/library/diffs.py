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

SET_ASIDE = ".upstream"
"""Ends the name of an author's file that could not be joined with the user's."""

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
        if name.endswith(SET_ASIDE):
            continue
        if name not in theirs or their_hashes[name] == base.get(name):
            remarks.append(f"Your change to {quote(name)} is kept.")
        elif name in mine and (joined := _joined(mine[name], base_files().get(name), theirs[name], scratch)):
            files[name] = Confined(scratch, scratch / f"merged-{number}")
            files[name].write(joined, mode=mine[name].path.stat().st_mode & 0o777)
            remarks.append(f"Your change to {quote(name)} is joined with the new one.")
        else:
            set_aside[name + SET_ASIDE] = theirs[name]
            remarks.append(
                f"You and its author have both changed {quote(name)}. Yours stays in use, and the author's is put "
                f"beside it as {quote(name + SET_ASIDE)}."
            )
    return files | set_aside, remarks


def _joined(mine: Confined, base: Confined | None, theirs: Confined, scratch: Path) -> bytes | None:
    """Returns None unless the changes lie on different lines. The result has the author's line ends."""
    if base is None or not has_git():
        return None
    versions = {"mine": mine, "base": base, "theirs": theirs}
    for name, file in versions.items():
        (scratch / name).write_bytes(file.path.read_bytes().replace(b"\r\n", b"\n"))
    command = [str(find_program("git")), "merge-file", "--stdout", *versions]
    try:
        done = subprocess.run(command, input=b"", capture_output=True, cwd=scratch, timeout=_MERGE_SECONDS, check=True)
    except subprocess.SubprocessError:
        return None
    return done.stdout.replace(b"\n", b"\r\n") if b"\r\n" in theirs.path.read_bytes() else done.stdout
