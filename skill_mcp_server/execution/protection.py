"""Chooses what a run's sandbox keeps read-only inside the folders that the run may change."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from skill_mcp_server.core import limits
from skill_mcp_server.core.paths import inside
from skill_mcp_server.execution.context import RunContext
from skill_mcp_server.execution.own_repositories import OwnRepositories
from skill_mcp_server.permissions.obeyed_files import HOOK_FOLDERS, HOST_FILES, obeyed_in
from skill_mcp_server.permissions.protected_paths import ProtectedPaths


@dataclass
class Protection:
    """Lists the protected paths of one run."""

    in_place: list[Path] = field(default_factory=list)
    """These are read-only, and the folders above them cannot be moved."""
    in_other_projects: list[Path] = field(default_factory=list)
    """These are only read-only, which takes a quarter of the rules. Each `.git` is here as a whole."""
    absent: list[Path] = field(default_factory=list)
    """These do not exist, and are not to be made."""


def protection_for(
    context: RunContext, protected_paths: ProtectedPaths, *, projects: Sequence[Path], cwd: Path, mentions: str
) -> Protection:
    """Protects the sources and every project. `mentions` is the text in which the call may name a project.

    Each rule slows the start of a sandbox more than the one before. So beside many projects, only those that the call
    is about get exact rules.
    """
    own = OwnRepositories(context)
    projects = [each for each in projects if each not in context.writable_folders and not own.has_all_of(each)]
    named = names_in(mentions, {project.name for project in projects})
    concerned = [project for project in projects if inside(cwd, project)]
    concerned += [project for project in projects if project.name in named]
    concerned = concerned[: limits.PROJECTS_IN_DETAIL]

    def obeyed(project: Path) -> list[Path]:
        return [project / name for name in HOST_FILES] if own.has_git_of(project) else obeyed_in(project)

    protection = Protection()
    for root in context.writable_folders:
        _protect_or_forbid(protection, [*protected_paths.read_only_below(root, context.sources), *obeyed(root)])
    for project in projects:
        if project in concerned:
            _protect_or_forbid(protection, obeyed(project))
        elif len(projects) <= limits.PROJECTS_IN_DETAIL:
            protection.in_place += [path for path in obeyed(project) if os.path.lexists(path)]
        elif len(protection.in_other_projects) < limits.PATHS_IN_OTHER_PROJECTS:
            protection.in_other_projects += _coarse_paths(project)
    return protection


def names_in(text: str, names: set[str]) -> set[str]:
    """Returns those of the names that stand in `text` as whole words."""
    return {name for name in names if name in text and re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text)}


def _protect_or_forbid(protection: Protection, paths: Iterable[Path]) -> None:
    for path in paths:
        if os.path.lexists(path):
            protection.in_place.append(path)
        else:
            protection.absent.append(path)


def _coarse_paths(project: Path) -> list[Path]:
    names = (".git", *HOOK_FOLDERS, *HOST_FILES)
    return [project / name for name in names if os.path.lexists(os.path.join(project, name))]
