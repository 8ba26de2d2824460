"""Defines the catalog at one moment, and finds in it the skill that a name means."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path

from skill_mcp_server.catalog.plugins import find_in_plugin, qualified_name
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error, UnknownSkillError
from skill_mcp_server.core.names import SKILL_PREFIX, digest, loosely, matches_any, slug, suggestion, tool_name
from skill_mcp_server.core.skill import Problem, Skill, Source
from skill_mcp_server.core.text import quote
from skill_mcp_server.formats.reader import skill_files
from skill_mcp_server.hooks.events import CatalogChange

_LOOSE_PREFIX = loosely(SKILL_PREFIX)


@dataclass(frozen=True)
class Snapshot:
    """Holds the skills and problems of one moment. A call uses one snapshot throughout, and takes no lock."""

    skills: Mapping[str, Skill] = field(default_factory=dict)
    """The skills by id, in the order of the ids."""
    problems: tuple[Problem, ...] = ()
    unserved: Mapping[str, Problem] = field(default_factory=dict)
    """Why a skill that someone may ask for is missing, by the loose form of its likely id."""
    trees: frozenset[str] = frozenset()
    """The real folders that the skills were found in."""
    links: frozenset[str] = frozenset()
    """Sources that are single files, and the links that lead to skills."""
    overridden: Mapping[tuple[Source, str], Skill] = field(default_factory=dict)
    """Skills that an earlier source hides, by source and loose id. Skills of their own source still reach them."""
    copies: tuple[Skill, ...] = ()
    """Exact copies of skills in the same source, each with the id of the one that is served."""
    denied: tuple[str, ...] = ()
    """In one caller's view, the globs of the skills and upstream tools that they do not have."""
    whole: "Snapshot | None" = field(default=None, compare=False, repr=False)
    """The snapshot that this is a view of."""

    def without(self, denied: tuple[str, ...]) -> "Snapshot":
        """Returns the view in which nothing exists that matches one of the globs. Callers who are alike share it."""
        if not denied:
            return self
        if denied not in self._views:
            self._views[denied] = replace(
                self,
                skills={name: self.skills[name] for name in _ids_allowed(self._ids, denied)},
                problems=(),
                unserved={
                    name: problem for name, problem in self.unserved.items() if not _is_about(problem, name, denied)
                },
                overridden={
                    key: skill for key, skill in self.overridden.items() if _has(denied, skill.id, skill.wanted_id)
                },
                copies=tuple(skill for skill in self.copies if self._would_allow(skill.id, denied)),
                denied=denied,
                whole=self._without_views,
            )
        return self._views[denied]

    def allows(self, name: str) -> bool:
        """Says whether a skill or an upstream tool of that name would be in this view."""
        return not self.denied or (self.whole or self)._would_allow(name, self.denied)

    def _would_allow(self, name: str, denied: tuple[str, ...]) -> bool:
        return _has(denied, name, self.skills[name].wanted_id if name in self.skills else "")

    @cached_property
    def _ids(self) -> tuple[tuple[str, str], ...]:
        return tuple((skill.id, skill.wanted_id) for skill in self.skills.values())

    def hides(self, path: str | Path) -> bool:
        """Says whether a real path belongs to a skill that is not in this view. The nearest skill above it decides."""
        if not self.denied:
            return False
        names, place = (self.whole or self)._names_by_place, str(path)
        while place not in names and place != (above := os.path.dirname(place)):
            place = above
        return place in names and not self.allows(names[place])

    def hidden_inside(self, folders: Collection[Path]) -> list[Path]:
        """Returns what those folders hold of the skills that are not in this view: whole skills, or themselves."""
        if not self.denied or not folders:
            return []
        starts = tuple(os.path.join(folder, "") for folder in folders)
        inside = [Path(place) for place in (self.whole or self)._names_by_place if place.startswith(starts)]
        return [place for place in (*folders, *inside) if self.hides(place)]

    @cached_property
    def _names_by_place(self) -> dict[str, str]:
        """The id of the skill that each folder or single file is. One that cannot be read has its folder's name."""
        places = {}
        for name, problem in self.unserved.items():
            folder, file_name = os.path.split(problem.path)
            if skill_files([file_name]):
                places[folder] = os.path.basename(folder)
            else:
                places[problem.path] = name
        for skill in (*self.copies, *self.overridden.values(), *self.skills.values()):
            has_folder = skill.meta.kind in ("instructions", "functions")
            places[skill.path.rpartition(os.sep)[0] if has_folder else skill.path] = skill.id
        return places

    @cached_property
    def _without_views(self) -> "Snapshot":
        """Views refer to this copy, because a cycle would keep each old snapshot until a full garbage collection."""
        return replace(self)

    @cached_property
    def _views(self) -> dict[tuple[str, ...], "Snapshot"]:
        return {}

    @cached_property
    def places(self) -> frozenset[str]:
        """The paths that decide which skills there are, and so must be kept from their code."""
        return self.trees | self.links

    @cached_property
    def for_models(self) -> dict[str, Skill]:
        return {skill_id: skill for skill_id, skill in self._offered.items() if skill.meta.model_invocable}

    @cached_property
    def for_users(self) -> dict[str, Skill]:
        return {skill_id: skill for skill_id, skill in self._offered.items() if skill.meta.user_invocable}

    def find(self, name: str, *, by_user: bool = False, near: Skill | None = None) -> Skill:
        """Returns the skill that `lookup` finds, or raises an error that says why it cannot be started."""
        return self._startable(name, self.lookup(name, near=near), by_user=by_user)

    def find_tool(self, name: str, *, near: Skill | None = None) -> Skill:
        """Is `find` for the name of a tool that was called.

        The tool `skill_pdf` belongs to the skill `pdf`, even if another skill has the id `skill_pdf`.
        """
        return self._startable(name, self._lookup_tool(name, near), by_user=False)

    def lookup(self, name: str, *, near: Skill | None = None) -> Skill | None:
        """Returns the skill that `name` means, which may be its id, tool name, name or `plugin:skill`, loosely spelled.

        An id comes before all other readings. If the skill `near` is the one that names it, its own source is tried
        first.
        """
        for spelling in (name, name.removeprefix(SKILL_PREFIX)):
            if skill := self._prefer_sibling(self.skills.get(spelling), spelling, near):
                return skill
        return self._lookup_loosely(name) or self._lookup_in_plugin(name, near)

    def tool_name_of(self, skill: Skill) -> str:
        """Returns the name of the skill's tool, which no other skill's tool has."""
        return self._long_tool_names.get(skill.id) or tool_name(skill.id)

    def changes_since(self, before: "Snapshot") -> CatalogChange:
        added = sorted(self.skills.keys() - before.skills.keys())
        removed = sorted(before.skills.keys() - self.skills.keys())
        changed = []
        for skill_id, skill in self.skills.items():
            earlier = before.skills.get(skill_id)
            if earlier and earlier.digest != skill.digest:
                changed.append(skill_id)
        return CatalogChange(added=tuple(added), removed=tuple(removed), changed=tuple(changed))

    def _startable(self, name: str, skill: Skill | None, *, by_user: bool) -> Skill:
        if skill is None:
            raise self._not_found(name, by_user=by_user)
        if by_user and not skill.meta.user_invocable:
            raise Error(f"The skill {skill.id} is not offered as a prompt: it sets user-invocable to false.")
        if not by_user and not skill.meta.model_invocable:
            raise Error(
                f"Only the user can start {skill.id}, as a prompt: "
                "it sets disable-model-invocation, or turns off allow_implicit_invocation."
            )
        return skill

    def _lookup_tool(self, name: str, near: Skill | None) -> Skill | None:
        if name.startswith(SKILL_PREFIX):
            bare_name = name.removeprefix(SKILL_PREFIX)
            listed = self.skills.get(self._ids_by_long_tool_name.get(name, bare_name))
            if skill := self._prefer_sibling(listed, bare_name, near):
                return skill
            if loosely(bare_name) in self.unserved:  # A host may still list the tool of a skill that has broken.
                return None
        return self.lookup(name, near=near)

    def _prefer_sibling(self, skill: Skill | None, name: str, near: Skill | None) -> Skill | None:
        """Returns `skill`, unless it is from another source than `near`, whose own source has one called `name`."""
        if near is None or (skill and skill.source == near.source):
            return skill
        return self._lookup_in_source(name, near.source) or skill

    def _lookup_in_source(self, name: str, source: Source) -> Skill | None:
        """Returns a skill of `source` that has lost its plain id, to the source's prefix or to an earlier source."""
        if source.prefix:
            skill = self.lookup(f"{source.prefix}-{name}")
            if skill and skill.source == source:
                return skill
        return self.overridden.get((source, loosely(name)))

    def _lookup_loosely(self, name: str) -> Skill | None:
        loose_name = loosely(name)
        spellings = (loose_name, loose_name.removeprefix(_LOOSE_PREFIX), loosely(slug(name)))
        # The name of a skill that is not served must not lead to another skill through an alias.
        known: Mapping[str, Skill]
        if any(spelling in self.unserved for spelling in spellings):
            known = self.skills
        else:
            known = self._aliases
        for spelling in spellings:
            if spelling in known:
                return known[spelling]
        return None

    def _lookup_in_plugin(self, name: str, near: Skill | None) -> Skill | None:
        skill = self._skill_of_plugin(name)
        if skill is None:
            return None
        served = self.skills.get(skill.id)
        if served and served.source == skill.source:
            return served
        if near and near.source == skill.source:
            return self.overridden.get((skill.source, loosely(skill.id)))
        return None

    def _skill_of_plugin(self, name: str) -> Skill | None:
        """Returns the skill that `plugin:skill` names, which may be a copy or overridden."""
        qualified = qualified_name(name)
        if qualified is None:
            return None
        return find_in_plugin(qualified, [*self.skills.values(), *self.copies, *self.overridden.values()])

    def _not_found(self, name: str, *, by_user: bool) -> Error:
        wanted = loosely(name).removeprefix(_LOOSE_PREFIX)
        if qualified := qualified_name(name):
            wanted = qualified.skill
        hidden = self._skill_of_plugin(name)
        if hidden and hidden.id in self.skills:
            return Error(
                f"The skill {quote(name)} is overridden by {self.skills[hidden.id].path}. "
                "To serve both, give a source a prefix: PREFIX=PATH."
            )
        problem = self.unserved.get(wanted) or self.unserved.get(loosely(slug(name)))
        if problem:
            return Error(f"The skill {quote(name)} is not served. {problem}")
        offered = self.for_users if by_user else self.for_models
        nearest = suggestion(wanted, offered) or _in_folder_named(wanted, offered)
        advice = "" if nearest else " Find one with search_skills."
        return UnknownSkillError(f"No skill {quote(name)}.{nearest}", advice)

    @cached_property
    def _offered(self) -> dict[str, Skill]:
        return {skill_id: skill for skill_id, skill in self.skills.items() if not skill.sample}

    @cached_property
    def _ids_by_long_tool_name(self) -> dict[str, str]:
        """The tool names of the greatest length. Only these can clash, because a longer name is cut to it."""
        longest_whole_id = limits.TOOL_NAME_CHARS - len(SKILL_PREFIX)
        long_ids = [skill_id for skill_id in self.skills if len(skill_id) >= longest_whole_id]
        ids: dict[str, str] = {}
        # A name that was cut goes first, so that no skill can take it over by copying it.
        for skill_id in sorted(long_ids, key=len, reverse=True):
            name = tool_name(skill_id)
            while name in ids:
                name = tool_name(skill_id + digest(name))
            ids[name] = skill_id
        return ids

    @cached_property
    def _long_tool_names(self) -> dict[str, str]:
        return {skill_id: name for name, skill_id in self._ids_by_long_tool_name.items()}

    @cached_property
    def _aliases(self) -> dict[str, Skill]:
        """The skills by the loose forms of their ids, tool names and names."""
        aliases: dict[str, Skill] = {}
        for skill in self.skills.values():
            aliases.setdefault(loosely(skill.id), skill)
        # A name that several skills share means the one that kept its plain id, which is the shortest.
        for skill in sorted(self.skills.values(), key=lambda skill: len(skill.id)):
            aliases.setdefault(loosely(self.tool_name_of(skill)), skill)
            aliases.setdefault(loosely(skill.meta.name), skill)
        return aliases


def _in_folder_named(name: str, skills: Mapping[str, Skill]) -> str:
    """Returns a sentence about the skill in a folder of that name, which need not be the skill's own, or nothing."""
    for skill in skills.values():
        if skill.folder and loosely(skill.folder.name) == name:
            return f" The skill in the folder of that name is {skill.id}."
    return ""


def _has(denied: tuple[str, ...], skill_id: str, wanted_id: str) -> bool:
    """A rule still holds for a skill that lost its id to a namesake."""
    return not matches_any(skill_id, denied) and not (wanted_id and matches_any(wanted_id, denied))


@lru_cache(maxsize=64)
def _ids_allowed(ids: tuple[tuple[str, str], ...], denied: tuple[str, ...]) -> list[str]:
    """Most edits change no id, and so need no new matching for each group of callers."""
    return [skill_id for skill_id, wanted_id in ids if _has(denied, skill_id, wanted_id)]


def _is_about(problem: Problem, likely_id: str, globs: tuple[str, ...]) -> bool:
    """A skill that cannot be read has no id, so the name of its folder counts too."""
    return matches_any(likely_id, globs) or matches_any(Path(problem.path).parent.name, globs)
