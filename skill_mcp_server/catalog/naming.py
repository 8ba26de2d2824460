"""Gives the skills of one source their ids and categories."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import count
from zlib import crc32

from skill_mcp_server.catalog.scanner import Found
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import Stamp, open_regular, stamp_of, walk
from skill_mcp_server.core.names import digest, slug
from skill_mcp_server.core.skill import Problem, Skill, Source
from skill_mcp_server.formats.reader import YAML_SUFFIXES

_COMPARED_BYTES = 256 * 1024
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
            group.sort(key=partial(_precedence, plain))
        first = group[0]
        skills.append(_skill(source, plain, first))
        originals = {_fingerprint(first): first} if len(group) > 1 else {}
        for each in group[1:]:
            if (twin := originals.setdefault(_fingerprint(each), each)) is not each:
                message = f"This is a copy of {_place(twin)}, and counts once."
                problems.append(Problem(_place(each), 1, "note", message, "Nothing needs to be done."))
                continue
            skill_id = next(option for option in _other_ids(plain, each, first) if option not in taken)
            taken.add(skill_id)
            skills.append(_skill(source, skill_id, each))
            message = f"{_place(first)} has the same name, so this skill is served as {skills[-1].id}."
            if each.packed and not first.packed:
                problems.append(Problem(_place(each), 1, "note", message, "Pack the archive again, or delete it."))
            else:
                problems.append(Problem(_place(each), 1, "warning", message, "Give one of them another name."))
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


def _precedence(plain: str, found: Found) -> tuple[object, ...]:
    """An archive that lies beside the folder it was packed from must not hide the edits made since."""
    return found.packed, slug(found.parts[-1]) != plain, len(found.parts), found.parts, found.paths


def _place(found: Found) -> str:
    return found.origin if found.packed else found.paths[0]


def _fingerprint(found: Found) -> str:
    """Two skills may share their instructions and still differ in their scripts."""
    parts = [found.reading.digest]
    if not found.paths[0].lower().endswith(YAML_SUFFIXES):
        folder = os.path.dirname(found.paths[0])
        for entry in walk(folder, enter=lambda _: True):
            with suppress(OSError, Error):
                if entry.is_file(follow_symlinks=False) and entry.path not in found.paths:
                    parts += entry.path[len(folder) :], _file_digest(entry.path, stamp_of(entry.stat()))
    return digest(*parts)


@lru_cache(maxsize=50_000)
def _file_digest(path: str, stamp: Stamp) -> str:
    """Of its size and its start, which is all of any script."""
    with open_regular(path) as file:
        return f"{stamp[2]} {crc32(file.read(_COMPARED_BYTES))}"
