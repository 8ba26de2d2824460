"""Copies a skill's code where a script starts a helper that lacks its run bit, as downloads often do.

Only code is copied. All else is a link to the original, so that a sandbox hides there what it hides here.
"""

import os
import sys
from dataclasses import replace
from pathlib import Path

from skill_mcp_server.core.cache import SCRATCH_PREFIX, discard, new_folder
from skill_mcp_server.core.files import stamp
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.paths import inside
from skill_mcp_server.execution.context import Copy, RunContext
from skill_mcp_server.packages.imports import imports_of
from skill_mcp_server.packages.skill_code import Program, SkillCode

_COPIES_KEPT = 2  # A job may still be running from the one before.


def with_runnable_helpers(context: RunContext, program: Program) -> RunContext:
    """Returns the context with such a copy, if the program needs one. It reads and writes files."""
    code = context.code
    if sys.platform == "win32" or context.grant.writable:  # Windows has no run bit, and a writable copy gets it.
        return context
    if not any(_cannot_be_executed(code, helper) for helper in imports_of(code, program).executed):
        return context

    roots = [code.folder, *code.shared]
    top = Path(os.path.commonpath([context.plugin_root, *roots])).parent
    folders = _folders_with_code(code, roots)
    version = digest(repr(code.stamps), *(f"{folder}{stamp(folder)}" for folder in sorted(folders)))
    copy = Copy(original=top, folder=context.private_folder / "runnable" / version)
    if not copy.folder.is_dir():
        with new_folder(copy.folder) as scratch:
            entries = set(roots)
            for folder in folders:
                entries.update(folder.iterdir())
            for entry in sorted(entries - folders):
                _copy_or_link(code, entry, to=scratch / entry.relative_to(top))
        _discard_old_copies(copy.folder.parent)
    return replace(context, runnable_copy=copy)


def _folders_with_code(code: SkillCode, roots: list[Path]) -> set[Path]:
    """Returns the folders that the copy has as real ones, because there is code somewhere below them."""
    parents: set[Path] = set()
    for file in code.files:
        parents.update(file.parents)
    return {folder for folder in parents if any(inside(folder, root) for root in roots)}


def _cannot_be_executed(code: SkillCode, helper: Path) -> bool:
    if not code.text(helper).startswith("#!"):
        return False
    return not os.access(helper, os.X_OK) or code.program(helper).saved_on_windows


def _copy_or_link(code: SkillCode, original: Path, *, to: Path) -> None:
    if os.path.lexists(to) or any(map(os.path.islink, to.parents)):
        return  # One shared place lies inside another.
    to.parent.mkdir(parents=True, exist_ok=True)
    if original in code.files and not original.is_symlink() and (data := code.runnable_bytes(original)):
        to.write_bytes(data)
        to.chmod(0o755)
    else:
        to.symlink_to(original)


def _discard_old_copies(folder: Path) -> None:
    copies = [copy for copy in folder.iterdir() if not copy.name.startswith(SCRATCH_PREFIX)]
    for copy in sorted(copies, key=lambda copy: stamp(copy) or ())[:-_COPIES_KEPT]:
        discard(copy)
