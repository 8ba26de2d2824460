"""Knows the files that git and hosts obey. They run outside any sandbox, so changing one would be a way out."""

import os
from pathlib import Path

from skill_mcp_server.config.hosts import HOSTS
from skill_mcp_server.core.paths import folded_names

HOST_FILES = """
    .claude/settings.json  .claude/settings.local.json  .cursor/hooks.json  .opencode  .claude/skills  .agents/skills
""".split()
for _host in HOSTS.values():
    HOST_FILES += _host.project_files
IN_GIT_FOLDER = ("hooks", "config", "config.worktree", "commondir", "modules")
HOOK_FOLDERS = (".husky", ".githooks")
GIT_FILES = [*HOOK_FOLDERS, *(f".git/{name}" for name in IN_GIT_FOLDER)]

PROJECT_DEPTH = 3
"""How far below a writable folder projects are looked for."""

_OBEYED = {tuple(name.split("/")) for name in HOST_FILES + GIT_FILES}
_PROJECT_MARKS = {first for first, *_ in _OBEYED}


def marks_a_project(name: str) -> bool:
    """Says whether a file or folder of this name is obeyed, or may hold something that is."""
    return name.casefold() in _PROJECT_MARKS


def obeyed_part(file: Path, *, root: Path) -> Path | None:
    """Returns the obeyed file or folder below `root` that `file` is or lies in, however its name is spelled."""
    relative = file.relative_to(root)
    names = folded_names(relative)
    for start in range(len(names)):
        for end in (start + 1, start + 2):
            if tuple(names[start:end]) in _OBEYED:
                return root.joinpath(*relative.parts[:end])
    # A file or a link in the place of `.git` or `.claude` says where that folder is.
    if names and marks_a_project(names[-1]):
        return file
    return None


def obeyed_in(project: Path) -> list[Path]:
    """Returns the names that are obeyed in `project`, whether they exist or not."""
    names = list(HOST_FILES)
    if os.path.isdir(project / ".git"):
        names += GIT_FILES
    elif os.path.lexists(project / ".git"):  # In a worktree it is a file that says where the repository is.
        names.append(".git")
    return [project / name for name in names]
