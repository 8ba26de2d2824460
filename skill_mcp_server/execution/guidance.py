"""Tells a model that has loaded a skill how its code runs here, and what it lacks."""

import os
import re
from typing import NamedTuple

from skill_mcp_server.catalog.skill_files import SkillFiles
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.skill import Content, Skill
from skill_mcp_server.execution.chosen_sandbox import ChosenSandbox
from skill_mcp_server.execution.hints import Hints, hints_of_skill
from skill_mcp_server.execution.prerequisites import lack_in_words, likely_rights
from skill_mcp_server.formats.languages import LANGUAGES
from skill_mcp_server.packages.program_table import missing_programs, program_table
from skill_mcp_server.packages.skill_code import SkillCode
from skill_mcp_server.permissions.denial import Denial
from skill_mcp_server.permissions.grant import Grant
from skill_mcp_server.permissions.rights import ModelCode, Variable
from skill_mcp_server.state.workspaces import Workspace

_RUNNABLE_BLOCK = re.compile(r"```(?:py|bash|sh\b|shell|js\b|javascript|node)")
_SUB_AGENTS = re.compile(r"\b(?:sub-?agents?|Task tool|Agent tool)\b", re.IGNORECASE)
_WITHOUT_CODE = "Use your own tools for that if you have any, or else tell the user."
_MOST_PROGRAMS = 10
_MOST_RIGHTS = 8


class Guidance(NamedTuple):
    """Holds what follows a skill's text."""

    notes: tuple[str, ...] = ()
    denials: tuple[Denial, ...] = ()


class RunGuide:
    """Maps what a skill's text says to do onto this server's tools."""

    def __init__(self, settings: Settings, *, sandbox: ChosenSandbox) -> None:
        self._settings = settings
        self._sandbox = sandbox

    def has_code(self, skill: Skill, content: Content, files: SkillFiles) -> bool:
        """Says whether there is anything to run. Only then is there a need for `guidance`."""
        if not skill.meta.model_invocable:
            return False
        if content.code or skill.meta.programs or skill.meta.variables:
            return True
        return _has_scripts(skill, files) or _has_code_blocks(content)

    def sub_agents_note(self, body: str) -> str | None:
        """Says what takes the place of the sub-agents that a skill's text calls for, if it does."""
        if not _calls_for_sub_agents(body):
            return None
        note = "Where it calls for a sub-agent, use your own if you have them. Otherwise "
        if self._settings.model and not self._settings.read_only:
            return note + "call delegate_skill with a skill and that task, or do the task yourself."
        return note + "do each such task yourself, one after another: this server starts none."

    def guidance(
        self, skill: Skill, content: Content, *, files: SkillFiles, grant: Grant, workspace: Workspace
    ) -> Guidance:
        if cause := self._why_nothing_runs(grant):
            return Guidance(notes=(f"Its code cannot be run here, because {cause} {_WITHOUT_CODE}",))
        lines = self._how_to_run(
            has_scripts=_has_scripts(skill, files), has_code_blocks=_has_code_blocks(content), workspace=workspace
        )
        if folders := dict.fromkeys(str(folder) for folder in grant.folders):
            lines.append(f"It can also use {', '.join(folders)}.")

        if grant.hosts and not grant.net:
            lines.append(f"On the network it can reach {', '.join(map(str, grant.hosts))}.")

        code = SkillCode.of(files.folder)
        hints = hints_of_skill(code, content.body)
        lines += self._missing_programs([*hints.programs, *skill.meta.programs])

        denial = self._foreseen_denial(skill, hints=hints, grant=grant, has_own_scripts=bool(code.scripts))
        return Guidance(notes=("\n".join(lines),) if lines else (), denials=(denial,) if denial else ())

    def _why_nothing_runs(self, grant: Grant) -> str | None:
        settings = self._settings
        if settings.read_only:
            return "the server is --read-only."
        can_be_asked = not settings.http and not settings.no_ask
        if not can_be_asked and not grant.unsandboxed and self._sandbox.latest_choice().sandbox is None:
            return "no sandbox works on the server's computer."
        return None

    def _missing_programs(self, names: list[str]) -> list[str]:
        programs = missing_programs(names, may_install=not self._settings.no_install)[:_MOST_PROGRAMS]
        if not programs:
            return []
        products = program_table().products
        advice = dict.fromkeys(products[name] for name in programs if name in products)
        return [f"Not installed here: {', '.join(programs)}.", *(f"If the task needs {each}" for each in advice)]

    def _how_to_run(self, *, has_scripts: bool, has_code_blocks: bool, workspace: Workspace) -> list[str]:
        lines = []
        if has_scripts:
            lines.append("Where it says to run one of its scripts, call run_skill_script.")
        if (has_scripts or has_code_blocks) and self._sandbox.runs_model_code():
            lines.append("To run other code or commands, call run_skill_code; there $SKILL_DIR is the skill's folder.")
        elif has_code_blocks:
            lines.append(f"The code and commands in its text cannot be run here. {_WITHOUT_CODE}")
            if not has_scripts:
                return lines
        if lines and not self._settings.no_install:
            lines.append("Common packages and programs arrive when code uses them. Its install steps work too.")
        lines.append(f"Code runs in the workspace, {workspace.root}, where the user's files go and results appear.")
        if workspace.owner.remote:
            lines.append("It is on a server: read_workspace_file gives a link for uploads.")
        return lines

    def _foreseen_denial(self, skill: Skill, *, hints: Hints, grant: Grant, has_own_scripts: bool) -> Denial | None:
        missing = [right for right in likely_rights(skill, hints) if not grant.includes(right)]
        if self._settings.sandbox == "none":
            missing = [right for right in missing if isinstance(right, Variable)]
        missing = missing[:_MOST_RIGHTS]
        if not missing:
            return None
        evidence = f"Its code has {lack_in_words(missing)}."
        if not has_own_scripts:
            missing.append(ModelCode())
        return Denial(skills=(skill,), missing=tuple(missing), evidence=evidence, foreseen=True)


def _calls_for_sub_agents(body: str) -> bool:
    lowered = body.lower()
    if "agent" not in lowered and "task tool" not in lowered:  # This spares most loads the much slower pattern.
        return False
    return _SUB_AGENTS.search(body) is not None


def _has_scripts(skill: Skill, files: SkillFiles) -> bool:
    if skill.meta.kind == "functions":
        return False
    return any(
        name.startswith(("scripts/", "bin/")) or os.path.splitext(name)[1].lower() in LANGUAGES for name in files.names
    )


def _has_code_blocks(content: Content) -> bool:
    return _RUNNABLE_BLOCK.search(content.body) is not None
