"""Lists the names of a skill's files in few lines, however many there are."""

import os
from collections import Counter
from typing import NamedTuple

from skill_mcp_server.core.text import count
from skill_mcp_server.formats.languages import LANGUAGES

_MOST_NAMES = 80
_MOST_FOLDERS = 40
_MOST_ALIKE = 15
# Files that lie deeper are counted with their folder at this depth.
_FOLDER_DEPTH = 2
# Documents and scripts are what a model picks by name.
_ALWAYS_NAMED_SUFFIXES = frozenset({".md", "", *LANGUAGES})
_FOLDERS_NAMED_FIRST = ("", "scripts")


class _Kind(NamedTuple):
    folder: str
    suffix: str


def file_listing(names: list[str]) -> str:
    """Returns a Markdown list of the files, in which some may only be counted."""
    items = names
    if len(items) > _MOST_ALIKE:
        items = _count_alike_files(items)
    if len(items) > _MOST_NAMES:
        items = _count_large_folders(items)
    lines = [f"- {item}" for item in items]
    if len(items) < len(names):
        lines.append("Some are only counted. To see their names, call read_skill_file with their folder.")
    return "\n".join(lines)


def _count_alike_files(names: list[str]) -> list[str]:
    """Returns the names, with one item in place of dozens of schemas, fonts or icons."""
    kinds = [_kind_of(name) for name in names]
    counted: dict[_Kind, int] = {}
    for kind, number in Counter(kinds).items():
        if number > _MOST_ALIKE and kind.suffix not in _ALWAYS_NAMED_SUFFIXES:
            counted[kind] = number

    items = []
    for name, kind in zip(names, kinds, strict=True):
        if kind not in counted:
            items.append(name)
    for kind, number in counted.items():
        items.append(f"{kind.folder or '.'}/ ({number} {kind.suffix} files)")
    return items


def _count_large_folders(names: list[str]) -> list[str]:
    """Returns the names in the smallest folders, and then a count for each of the other folders."""
    folders = [_folder_of(name) for name in names]
    sizes = Counter(folders)
    named_folders = _folders_that_fit(sizes)

    items = []
    for name, folder in zip(names, folders, strict=True):
        if folder in named_folders:
            items.append(name)
    counted_folders = [folder for folder, _size in sizes.most_common() if folder not in named_folders]
    for folder in counted_folders[:_MOST_FOLDERS]:
        items.append(f"{folder or '.'}/ ({count(sizes[folder], 'file')})")
    if len(counted_folders) > _MOST_FOLDERS:
        items.append(f"and {len(counted_folders) - _MOST_FOLDERS} more folders")
    return items


def _folders_that_fit(sizes: Counter[str]) -> set[str]:
    """Returns the folders whose files there is room to name."""

    def priority(folder: str) -> tuple[bool, int]:
        can_wait = folder not in _FOLDERS_NAMED_FIRST
        return can_wait, sizes[folder]

    fitting = set()
    room = _MOST_NAMES
    for folder in sorted(sizes, key=priority):
        if sizes[folder] <= room:
            room -= sizes[folder]
            fitting.add(folder)
    return fitting


def _kind_of(name: str) -> _Kind:
    _stem, suffix = os.path.splitext(name)
    return _Kind(_folder_of(name), suffix.lower())


def _folder_of(name: str) -> str:
    *folders, _file_name = name.split("/")
    return "/".join(folders[:_FOLDER_DEPTH])
