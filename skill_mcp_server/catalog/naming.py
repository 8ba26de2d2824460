"""Gives the skills of one source their ids and categories."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import count

from skill_mcp_server.catalog.scanner import Found
from skill_mcp_server.core.files import walk
from skill_mcp_server.core.names import digest, slug
from skill_mcp_server.core.skill import Problem, Skill, Source
from skill_mcp_server.formats.reader import YAML_SUFFIXES

_CONTAINERS = frozenset(
    {"skills", "skill", "plugins", ".claude", ".agents", ".agent", ".cursor", ".codex", ".gemini", ".github"}
)


def name_skills(source: Source, found: Iterable[Found]) -> tuple[list[Skill], list[Problem]]:
    groups: dict[str, list[Found]] = defaultdict(list)
    for each in found:
        assert each.reading.meta
        groups[plain_id(each.reading.meta.name, each.parts[-1])].append(each)

    skills, problems = [], []
    taken = set(groups)
    for plain, group in groups.items():
        if len(group) > 1:
            group.sort(key=lambda each: (slug(each.parts[-1]) != plain, len(each.parts), each.parts, each.paths))
        first = group[0]
        skills.append(_skill(source, plain, first))
        distinct = {first.reading.digest: [first]}
        for each in group[1:]:
            alike = distinct.setdefault(each.reading.digest, [])
            if twin := next((other for other in alike if _other_files(other) == _other_files(each)), None):
                message = f"This is a copy of {twin.paths[0]}, and counts once."
                problems.append(Problem(each.paths[0], 1, "note", message, "Delete it if it is not needed."))
                continue
            alike.append(each)
            skill_id = next(option for option in _other_ids(plain, each, first) if option not in taken)
            taken.add(skill_id)
            skills.append(_skill(source, skill_id, each))
            message = f"{first.paths[0]} has the same name, so this skill is served as {skills[-1].id}."
            problems.append(Problem(each.paths[0], 1, "warning", message, "Give one of them another name."))
    return skills, problems


def plain_id(name: str, folder: str) -> str:
    return slug(name) or slug(folder) or digest(name, length=8)


def prefixed(source: Source, skill_id: str) -> str:
    return f"{source.prefix}-{skill_id}" if source.prefix else skill_id


def _skill(source: Source, skill_id: str, found: Found) -> Skill:
    reading = found.reading
    assert reading.meta
    category = _category(found.parts[:-1])
    place = found.paths[0], reading.digest, source, found.boundary, found.origin
    return Skill(prefixed(source, skill_id), category, reading.meta, *place, reading.stale)


@lru_cache(maxsize=4096)
def _category(folders: tuple[str, ...]) -> str:
    return "/".join(name for name in folders if name.lower() not in _CONTAINERS)


def _other_ids(plain: str, found: Found, first: Found) -> Iterator[str]:
    differing = [name for name in reversed(found.parts) if name not in first.parts]
    differing.sort(key=lambda name: name.lower() in _CONTAINERS)
    yield from (f"{slug(name)}-{plain}" for name in differing if slug(name) not in ("", plain))
    yield from (f"{digest(*found.parts, str(attempt), length=6)}-{plain}" for attempt in count())


def _other_files(found: Found) -> list[tuple[str, int]]:
    """Names and sizes, which tell apart two skills that share their instructions but not their scripts."""
    if found.paths[0].lower().endswith(YAML_SUFFIXES):
        return []
    folder = os.path.dirname(found.paths[0])
    files = []
    for entry in walk(folder, enter=lambda _: True):
        with suppress(OSError):
            if entry.is_file() and entry.path not in found.paths:
                files.append((entry.path[len(folder) :], entry.stat().st_size))
    return files
