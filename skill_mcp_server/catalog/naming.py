"""Gives the skills of one source their ids and categories."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import count
from typing import NamedTuple
from zlib import crc32

from skill_mcp_server.catalog.findings import FoundSkill
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import Stamp, open_regular, stamp_of, walk
from skill_mcp_server.core.names import digest, slug
from skill_mcp_server.core.skill import Problem, Skill, Source
from skill_mcp_server.formats.reader import YAML_SUFFIXES

# This much is all of any script.
_COMPARED_BYTES = 256 * 1024
# Folders with these names say nothing about the skills in them.
_GENERIC_FOLDERS = frozenset(
    {"skills", "skill", "plugins", ".claude", ".agents", ".agent", ".cursor", ".codex", ".gemini", ".github"}
)


class NamedSkills(NamedTuple):
    """Holds the skills of a source with their ids, and the problems of those that share a name."""

    skills: list[Skill]
    problems: list[Problem]
    copies: list[Skill]
    """The exact copies, each with the id of its original."""


def name_skills(source: Source, found_skills: Iterable[FoundSkill]) -> NamedSkills:
    """Gives each skill an id. Of those that share a name, one keeps the plain id, and exact copies count once."""
    by_plain_id: dict[str, list[FoundSkill]] = defaultdict(list)
    for found in found_skills:
        meta = found.entry.meta
        assert meta
        by_plain_id[plain_id(meta.name, found.default_name)].append(found)

    named = NamedSkills(skills=[], problems=[], copies=[])
    taken_ids = set(by_plain_id)
    for shared_id, namesakes in by_plain_id.items():
        if len(namesakes) == 1:
            named.skills.append(_skill(source, shared_id, namesakes[0]))
            continue

        first, *others = sorted(namesakes, key=partial(_precedence, shared_id))
        named.skills.append(_skill(source, shared_id, first))
        by_fingerprint = {_fingerprint(first): first}
        ids_by_origin = {first.origin: shared_id}
        for found in others:
            original = by_fingerprint.setdefault(_fingerprint(found), found)
            if original is not found:
                named.problems.append(_copy_problem(found, original))
                named.copies.append(_skill(source, ids_by_origin[original.origin], found))
                continue
            skill_id = _free_id(_alternative_ids(shared_id, found, first), taken_ids)
            taken_ids.add(skill_id)
            ids_by_origin[found.origin] = skill_id
            skill = _skill(source, skill_id, found)._replace(wanted_id=prefixed(source, shared_id))
            named.skills.append(skill)
            named.problems.append(_namesake_problem(found, first, served_as=skill.id))
    return named


def plain_id(name: str, default_name: str) -> str:
    """Returns the id that a skill gets if its source has no prefix and no other skill has its name."""
    return slug(name) or slug(default_name) or digest(name, length=8)


def prefixed(source: Source, skill_id: str) -> str:
    if source.prefix:
        return f"{source.prefix}-{skill_id}"
    return skill_id


def _skill(source: Source, skill_id: str, found: FoundSkill) -> Skill:
    entry = found.entry
    assert entry.meta
    return Skill(
        id=prefixed(source, skill_id),
        category=_category(found.parents),
        meta=entry.meta,
        path=found.main_file,
        digest=entry.digest,
        source=source,
        boundary=found.boundary,
        origin=found.pinned_origin or found.origin,
        stale=entry.stale,
        sample=found.sample,
    )


@lru_cache(maxsize=4096)
def _category(folders: tuple[str, ...]) -> str:
    return "/".join(name for name in folders if not _is_generic(name))


def _is_generic(folder_name: str) -> bool:
    return folder_name.lower() in _GENERIC_FOLDERS


def _precedence(shared_id: str, found: FoundSkill) -> tuple[object, ...]:
    """Returns a sort key that puts first the skill that should keep `shared_id`."""
    folder_has_another_name = slug(found.default_name) != shared_id
    depth = len(found.parents)
    # An archive that lies beside the folder it was packed from must not hide the edits made since.
    return found.sample, found.in_archive, folder_has_another_name, depth, found.parts, found.paths


def _alternative_ids(shared_id: str, found: FoundSkill, first: FoundSkill) -> Iterator[str]:
    """Yields ids without end: first with a folder name that tells `found` from `first`, then with a hash."""
    distinct_names = [name for name in reversed(found.parts) if name not in first.parts]
    for name in sorted(distinct_names, key=_is_generic):
        qualifier = slug(name)
        if qualifier and qualifier != shared_id:
            yield f"{qualifier}-{shared_id}"
    for attempt in count():
        qualifier = digest(*found.parts, str(attempt), length=6)
        yield f"{qualifier}-{shared_id}"


def _free_id(candidates: Iterator[str], taken_ids: set[str]) -> str:
    skill_id = next(candidates)
    while skill_id in taken_ids:
        skill_id = next(candidates)
    return skill_id


def _copy_problem(copy: FoundSkill, original: FoundSkill) -> Problem:
    message = f"This is a copy of {_shown_path(original)}, and counts once."
    return Problem(_shown_path(copy), line=1, level="note", message=message, fix="Nothing needs to be done.")


def _namesake_problem(found: FoundSkill, first: FoundSkill, *, served_as: str) -> Problem:
    path = _shown_path(found)
    message = f"{_shown_path(first)} has the same name, so this skill is served as {served_as}."
    if found.sample:
        return Problem(path, line=1, level="note", message=message, fix="Nothing needs to be done.")
    if found.in_archive and not first.in_archive:
        return Problem(path, line=1, level="note", message=message, fix="Pack the archive again, or delete it.")
    return Problem(path, line=1, level="warning", message=message, fix="Give one of them another name.")


def _shown_path(found: FoundSkill) -> str:
    if found.in_archive:
        return found.origin
    return found.main_file


def _fingerprint(found: FoundSkill) -> str:
    """Returns a digest of all of a skill's files. Two skills may share their instructions and differ in a script."""
    parts = [found.entry.digest]
    if found.main_file.lower().endswith(YAML_SUFFIXES):
        return digest(*parts)
    folder = os.path.dirname(found.main_file)
    for entry in walk(folder, enter=lambda _: True):
        with suppress(OSError, Error):
            if entry.is_file(follow_symlinks=False) and entry.path not in found.paths:
                relative_path = entry.path[len(folder) :]
                checksum = _file_checksum(entry.path, stamp_of(entry.stat()))
                parts += [relative_path, checksum]
    return digest(*parts)


@lru_cache(maxsize=50_000)
def _file_checksum(path: str, stamp: Stamp) -> str:
    """Returns a file's size and a checksum of its start. `stamp` keeps the cache current."""
    _mtime_ns, _ctime_ns, size = stamp
    with open_regular(path) as file:
        return f"{size} {crc32(file.read(_COMPARED_BYTES))}"
