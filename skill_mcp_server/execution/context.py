"""Says for whom a skill's code runs, with which rights, and in which folders."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.core.paths import inside
from skill_mcp_server.core.skill import Skill
from skill_mcp_server.packages.ecosystem import Named
from skill_mcp_server.packages.skill_code import SkillCode
from skill_mcp_server.permissions.caller import Caller
from skill_mcp_server.permissions.denial import Denial
from skill_mcp_server.permissions.grant import Grant, is_kept_from_model_code
from skill_mcp_server.permissions.rights import ModelCode, Right

HOME_FOLDER = "home"


class Copy(NamedTuple):
    """Is a folder that stands for another in a run."""

    original: Path
    folder: Path


@dataclass(frozen=True, kw_only=True)
class RunContext:
    """Holds what a tool knows about a run before anything is installed. The run's plan is made from it."""

    caller: Caller
    skill: Skill
    calling_skills: tuple[Skill, ...]
    """The workflows and delegated skills that led to the run."""
    code: SkillCode
    plugin_root: Path
    skills_grant: Grant
    """All that the skill holds in this call. Code that a model wrote may get less."""
    would_ask: Callable[[Denial], bool]
    workspace: Path
    project: Path
    private_folder: Path
    """Holds this skill's HOME and temporary folder for this workspace."""
    sources: frozenset[str]
    """The places that skills are read from, which no code may change."""
    snapshot: Snapshot
    """The caller's view, which knows the files of the skills that they do not have."""
    named_packages: Named
    written_by_model: bool = False
    runnable_copy: Copy | None = None

    @property
    def skill_names(self) -> list[str]:
        """Returns the names that the skill's folder may have had on its author's machine."""
        names = [self.code.folder.name, self.skill.meta.name]
        return [name for name in dict.fromkeys(names) if name == Path(name).name and name.strip(".")]

    @property
    def is_kept_from_model_code(self) -> bool:
        """Says whether the run has rights that a model's code lacks, and so must not use what that has installed."""
        return bool(self.grant.kept_from_model_code) and not self.grant.code

    @property
    def grant(self) -> Grant:
        """Returns the rights of this run."""
        return self.skills_grant.for_model_code() if self.written_by_model else self.skills_grant

    def denial(self, missing: Sequence[Right], *, evidence: str, reason: str = "", alternative: str = "") -> Denial:
        """Returns the denial of this run. A key that the skill already has is never asked for again."""
        if self.written_by_model and not self.skills_grant.code and any(map(is_kept_from_model_code, missing)):
            missing = [*(right for right in missing if not self.skills_grant.includes(right)), ModelCode()]
        skills = (*self.calling_skills, self.skill)
        return Denial(skills=skills, missing=tuple(missing), evidence=evidence, reason=reason, alternative=alternative)

    @property
    def home(self) -> Path:
        return self.private_folder / HOME_FOLDER

    @property
    def tmp(self) -> Path:
        return self.private_folder / "tmp"

    @property
    def skill_folder(self) -> Path:
        """Returns where the skill's code runs from: its own folder, or a copy."""
        return self.placed(self.code.folder)

    @property
    def copy(self) -> Copy | None:
        """Returns the copy of the skill that the run uses: one that it may change, or one whose helpers can run."""
        if self.grant.writable:
            return Copy(original=self.code.folder, folder=self.private_folder / "copy" / self.code.folder.name)
        return self.runnable_copy

    @property
    def writable_folders(self) -> list[Path]:
        """Returns the user's folders that code may change. A grant does not open a source."""
        folders = [self.workspace]
        for folder in self.grant.write:
            if not any(inside(folder, source) for source in self.sources):
                folders.append(folder)
        return folders

    def placed(self, path: Path) -> Path:
        """Returns where the run finds `path`, which differs if it runs from a copy of the skill."""
        copy = self.copy
        if copy is None or not inside(path, copy.original):
            return path
        is_code = any(inside(path, root) for root in (self.code.folder, *self.code.shared))
        if is_code or path == self.plugin_root:
            return copy.folder / path.relative_to(copy.original)
        return path

    def original_of(self, path: Path) -> Path:
        """Returns the file of the skill that `path` stands for, if it lies in the runnable copy."""
        copy = self.runnable_copy
        return copy.original / path.relative_to(copy.folder) if copy and inside(path, copy.folder) else path
