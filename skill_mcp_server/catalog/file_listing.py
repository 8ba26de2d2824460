"""The names of a skill's files, in few lines however many there are."""

import os
from collections import Counter

from skill_mcp_server.core.text import count
from skill_mcp_server.formats.languages import LANGUAGES

_MOST_NAMES = 80
_MOST_FOLDERS = 40
_MOST_ALIKE = 15
# Documents and scripts are what a model picks by name.
_ALWAYS_NAMED = frozenset({".md", "", *LANGUAGES})


def file_listing(names: list[str]) -> str:
    listing = _summary(_without_bulk(names))
    if listing.count("\n") + 1 < len(names):
        listing += "\nSome are only counted. To see their names, call read_skill_file with their folder."
    return listing


def _without_bulk(names: list[str]) -> list[str]:
    """Dozens of schemas, fonts or icons get one line."""
    kinds = {name: (_group_of(name), os.path.splitext(name)[1].lower()) for name in names}
    alike = Counter(kind for kind in kinds.values() if kind[1] not in _ALWAYS_NAMED)
    bulk = {kind: size for kind, size in alike.items() if size > _MOST_ALIKE}
    lines = [f"{folder or '.'}/ ({size} {suffix} files)" for (folder, suffix), size in bulk.items()]
    return [name for name in names if kinds[name] not in bulk] + lines


def _group_of(name: str) -> str:
    return "/".join(name.split("/")[:-1][:2])


def _summary(names: list[str]) -> str:
    """Every name, or for a large skill the names in its smallest folders and a count for the others."""
    if len(names) <= _MOST_NAMES:
        return "\n".join(f"- {name}" for name in names)
    folder_of = {name: _group_of(name) for name in names}
    sizes = Counter(folder_of.values())
    room, opened = _MOST_NAMES, set()
    for folder in sorted(sizes, key=lambda folder: (folder not in ("", "scripts"), sizes[folder])):
        if sizes[folder] <= room:
            room -= sizes[folder]
            opened.add(folder)
    closed = [(folder, size) for folder, size in sizes.most_common() if folder not in opened]
    lines = [f"- {name}" for name in names if folder_of[name] in opened]
    lines += [f"- {folder or '.'}/ ({count(size, 'file')})" for folder, size in closed[:_MOST_FOLDERS]]
    return "\n".join(lines + [f"- and {len(closed) - _MOST_FOLDERS} more folders"] * (len(closed) > _MOST_FOLDERS))
