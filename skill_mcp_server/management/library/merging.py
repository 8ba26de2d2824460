"""Joins the user's edits of a skill with its author's new version."""

import subprocess
from collections.abc import Callable
from pathlib import Path

from skill_mcp_server.core.guard import Confined
from skill_mcp_server.core.programs import find_program
from skill_mcp_server.core.text import quote
from skill_mcp_server.library.contents import Files, Hashes, differing, hashes_of
from skill_mcp_server.sources.repositories import has_git

SET_ASIDE = ".upstream"
"""Ends the name of an author's file that could not be joined with the user's."""

_MERGE_SECONDS = 30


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
