"""Decides which of the skills that were found are served. Each that is not gets a problem that says why."""

import os

from skill_mcp_server.catalog.findings import Findings, FoundSkill
from skill_mcp_server.catalog.naming import name_skills, plain_id, prefixed
from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.core import limits
from skill_mcp_server.core.names import loosely, matches
from skill_mcp_server.core.paths import real
from skill_mcp_server.core.skill import Problem, Skill, Source
from skill_mcp_server.permissions.origins import without_ref


def assemble(scans: list[Findings], *, exclude: tuple[str, ...]) -> Snapshot:
    """Returns the snapshot for the scans of all sources. An earlier source overrides a later one."""
    assembly = _Assembly(exclude)
    for findings in scans:
        assembly.add_source(findings)
    return assembly.finish()


class _Assembly:
    """A snapshot in the making."""

    def __init__(self, exclude: tuple[str, ...]) -> None:
        self._exclude = exclude
        self._skills: dict[str, Skill] = {}
        self._problems: list[Problem] = []
        self._unserved: dict[str, Problem] = {}
        self._overridden: dict[tuple[Source, str], Skill] = {}
        self._copies: list[Skill] = []
        self._trees: set[str] = set()
        self._links: set[str] = set()

    def add_source(self, findings: Findings) -> None:
        source = findings.source
        self._problems += findings.problems
        for problem in findings.problems:
            stem, _suffix = os.path.splitext(os.path.basename(problem.path))
            self._mark_unserved(source, stem, problem)

        servable = []
        for found in map(_excuse_sample, findings.skills):
            meta = found.entry.meta
            if meta is None:
                self._report_unreadable(source, found)
                continue
            if found.entry.problems:
                self._report_unless_excluded(source, found, name=meta.name)
            if meta.draft:
                self._report_draft(source, found, name=meta.name)
            else:
                servable.append(found)

        named = name_skills(source, servable)
        self._problems += named.problems
        self._copies += named.copies
        for skill in named.skills:
            self._add_skill(skill, replaces=skill.origin in findings.replacing)

        self._trees |= findings.trees
        for anchor in findings.anchors:
            # Only the folder is resolved, so that a link stays a link.
            folder, name = os.path.split(anchor)
            self._links.add(os.path.join(real(folder), name))

    def finish(self) -> Snapshot:
        self._drop_skills_past_the_limit()
        return Snapshot(
            skills=dict(sorted(self._skills.items())),
            problems=tuple(dict.fromkeys(self._problems)),
            unserved=self._unserved,
            trees=frozenset(self._trees),
            links=frozenset(self._links - self._trees),
            overridden=self._overridden,
            copies=tuple(self._copies),
        )

    def _add_skill(self, skill: Skill, *, replaces: bool) -> None:
        if self._is_excluded(skill.id):
            self._note(skill.path, f"{skill.id} is excluded.", fix="See --exclude.")
            return
        if skill.sample:
            message = f"{skill.id} looks like a fixture or a template, so it is not offered. It loads by its id."
            self._note(skill.path, message, fix="If it is a real skill, move it up, and fill in any placeholders.")

        earlier = self._skills.setdefault(skill.id, skill)
        if replaces and without_ref(earlier.origin) == without_ref(skill.origin):
            self._skills[skill.id] = skill
        elif earlier.sample and not skill.sample:
            self._skills[skill.id] = skill
            self._override(earlier, by=skill)
        else:
            self._override(skill, by=earlier)

    def _override(self, skill: Skill, *, by: Skill) -> None:
        if skill.path != by.path:
            self._overridden[skill.source, loosely(skill.id)] = skill
            message = f"{skill.id} is overridden by {by.path}."
            self._note(skill.path, message, fix="To serve both, give a source a prefix: PREFIX=PATH.")

    def _drop_skills_past_the_limit(self) -> None:
        if len(self._skills) <= limits.SKILLS:
            return
        dropped = list(self._skills.values())[limits.SKILLS :]
        for skill in dropped:
            del self._skills[skill.id]
        first, *others = dropped
        message = f"This skill and {len(others):,} more are past the limit of {limits.SKILLS:,}."
        fix = "Serve fewer sources, or use --exclude."
        self._problems.append(Problem(first.path, line=1, level="error", message=message, fix=fix))

    def _report_unreadable(self, source: Source, found: FoundSkill) -> None:
        problems = found.entry.problems
        if not problems:  # It is a YAML file that was never meant to be a skill.
            return
        likely_id = prefixed(source, plain_id("", found.default_name))
        if not self._is_excluded(likely_id):
            self._problems += problems
            self._mark_unserved(source, found.default_name, problems[0])

    def _report_unless_excluded(self, source: Source, found: FoundSkill, *, name: str) -> None:
        likely_id = prefixed(source, plain_id(name, found.default_name))
        if not self._is_excluded(likely_id):
            self._problems += found.entry.problems

    def _report_draft(self, source: Source, found: FoundSkill, *, name: str) -> None:
        fix = "Review it, then remove `draft: true`."
        problem = Problem(found.main_file, line=1, level="note", message="A draft is not served.", fix=fix)
        self._problems.append(problem)
        self._mark_unserved(source, name, problem)

    def _note(self, path: str, message: str, *, fix: str) -> None:
        self._problems.append(Problem(path, line=1, level="note", message=message, fix=fix))

    def _mark_unserved(self, source: Source, name: str, problem: Problem) -> None:
        """Keeps `problem` as the answer for whoever asks for the skill `name`."""
        likely_id = prefixed(source, plain_id(name, default_name=""))
        self._unserved.setdefault(loosely(likely_id), problem)

    def _is_excluded(self, skill_id: str) -> bool:
        if not self._exclude:  # This is asked for each skill, and there are seldom any patterns.
            return False
        return any(matches(skill_id, pattern) for pattern in self._exclude)


def _excuse_sample(found: FoundSkill) -> FoundSkill:
    """Turns a sample's problems into notes, because a fixture is often broken on purpose."""
    if not found.sample:
        return found
    notes = tuple(problem._replace(level="note") for problem in found.entry.problems)
    return found._replace(entry=found.entry._replace(problems=notes))
