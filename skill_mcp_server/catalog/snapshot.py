"""The catalog at one moment. A call uses one snapshot throughout, and takes no lock."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from skill_mcp_server.core.errors import Error, UnknownSkillError
from skill_mcp_server.core.names import SKILL_PREFIX, loosely, slug, suggestion, tool_name
from skill_mcp_server.core.skill import Problem, Skill, Source
from skill_mcp_server.core.text import quote
from skill_mcp_server.hooks.events import CatalogChange


@dataclass(frozen=True)
class Snapshot:
    skills: Mapping[str, Skill] = field(default_factory=dict)
    """By id, in the order of the ids."""
    problems: tuple[Problem, ...] = ()
    unserved: Mapping[str, Problem] = field(default_factory=dict)
    """Why a skill that someone may ask for is missing, by the loose form of its likely id."""
    trees: frozenset[str] = frozenset()
    """The real folders that the skills were found in."""
    links: frozenset[str] = frozenset()
    """Sources that are single files, and the links that lead to skills."""
    overridden: Mapping[tuple[Source, str], Skill] = field(default_factory=dict)
    """Still what the other skills of their own source mean by that name."""

    @cached_property
    def places(self) -> frozenset[str]:
        """Whatever decides which skills there are, and so must be kept from their code."""
        return self.trees | self.links

    @cached_property
    def for_models(self) -> dict[str, Skill]:
        return {skill_id: skill for skill_id, skill in self.skills.items() if skill.meta.model_invocable}

    @cached_property
    def for_users(self) -> dict[str, Skill]:
        return {skill_id: skill for skill_id, skill in self.skills.items() if skill.meta.user_invocable}

    def find(self, name: str, *, by_user: bool = False, near: Skill | None = None) -> Skill:
        """The skill that `name` means. One that is named by the skill `near` is looked for in its source first."""
        skill = self.lookup(name, near=near)
        offered = self.for_users if by_user else self.for_models
        if skill is None:
            wanted = loosely(name).removeprefix(loosely(SKILL_PREFIX))
            if problem := self.unserved.get(wanted) or self.unserved.get(loosely(slug(name))):
                raise Error(f"The skill {quote(name)} is not served. {problem}")
            nearest = suggestion(wanted, offered)
            advice = "" if nearest else " Find one with search_skills."
            raise UnknownSkillError(f"No skill {quote(name)}.{nearest}", advice)
        if not (skill.meta.user_invocable if by_user else skill.meta.model_invocable):
            if by_user:
                raise Error(f"The skill {skill.id} is not offered as a prompt: it sets user-invocable to false.")
            raise Error(f"Only the user can start {skill.id}, as a prompt: it sets disable-model-invocation.")
        return skill

    def changes_since(self, before: "Snapshot") -> CatalogChange:
        old, new = before.skills, self.skills
        changed = tuple(skill_id for skill_id, skill in new.items() if old.get(skill_id, skill).digest != skill.digest)
        return CatalogChange(tuple(sorted(new.keys() - old.keys())), tuple(sorted(old.keys() - new.keys())), changed)

    def lookup(self, name: str, *, near: Skill | None = None) -> Skill | None:
        if near and near.source.prefix:
            sibling = self.lookup(f"{near.source.prefix}-{name.removeprefix(SKILL_PREFIX)}")
            if sibling and sibling.source == near.source:
                return sibling
        if near and (sibling := self.overridden.get((near.source, loosely(name.removeprefix(SKILL_PREFIX))))):
            return sibling
        if skill := self.skills.get(name) or self.skills.get(name.removeprefix(SKILL_PREFIX)):
            return skill
        loose = loosely(name)
        spellings = (loose, loose.removeprefix(loosely(SKILL_PREFIX)), loosely(slug(name)))
        if any(spelling in self.unserved for spelling in spellings):
            return next((self.skills[each] for each in spellings if each in self.skills), None)
        return next((self._aliases[spelling] for spelling in spellings if spelling in self._aliases), None)

    @cached_property
    def _aliases(self) -> dict[str, Skill]:
        aliases: dict[str, Skill] = {}
        for skill in self.skills.values():
            aliases.setdefault(loosely(skill.id), skill)
        # Of skills that share a name, it means the one that kept its plain id.
        for skill in sorted(self.skills.values(), key=lambda skill: len(skill.id)):
            aliases.setdefault(loosely(tool_name(skill.id)), skill)
            aliases.setdefault(loosely(skill.meta.name), skill)
        return aliases
