"""Lists one folder of a source, and sorts its names by what the scanner does with them."""

import os
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from skill_mcp_server.core.files import is_tool_folder
from skill_mcp_server.core.paths import is_link, is_plain_folder
from skill_mcp_server.formats.reader import YAML_SUFFIXES, is_misnamed, skill_files
from skill_mcp_server.formats.text_links import LONGEST_LINK, link_text
from skill_mcp_server.sources.archives import ARCHIVE_SUFFIXES

_MACOS_METADATA_PREFIX = "._"
_EDITOR_LOCK_PREFIX = ".#"
_IGNORED_PREFIXES = (_MACOS_METADATA_PREFIX, _EDITOR_LOCK_PREFIX)
_STANDALONE_SUFFIXES = YAML_SUFFIXES + ARCHIVE_SUFFIXES
_VIRTUAL_ENVIRONMENT_MARKER = "pyvenv.cfg"


class FolderEntries(NamedTuple):
    """Holds the names in one folder that matter to a scan."""

    skill_files: tuple[str, ...] = ()
    """The files that make this folder a skill, the main one first."""
    standalone_files: tuple[str, ...] = ()
    """YAML files and archives, which need no folder of their own."""
    folders: tuple[str, ...] = ()
    links: tuple[str, ...] = ()
    """Every link, also those that are among the files above, and those that have become text files.

    Whether the `skill_files` are such text files is known only after `with_linked_skill_files`.
    """
    misnamed_files: tuple[str, ...] = ()
    """Files that look like a skill, but have the wrong name."""
    readable: bool = True
    holds_one_file: bool = False
    holds_only_a_link: bool = False


def list_folder(folder: str, *, at_root: bool, in_skill: bool) -> FolderEntries:
    """Returns the entries of `folder`. Raises OSError if it cannot be listed."""
    files = []
    folders = []
    links = []
    with os.scandir(folder) as listing:
        for entry in listing:
            if is_link(entry):
                links.append(entry.name)
            if is_plain_folder(entry):
                folders.append(entry.name)
            elif not entry.name.startswith(_IGNORED_PREFIXES):
                files.append(entry.name)

    entries = _classify(tuple(files), tuple(folders), tuple(links))
    if entries.skill_files:
        return entries
    if _VIRTUAL_ENVIRONMENT_MARKER in files:
        return FolderEntries()
    if not in_skill:
        candidates = [name for name in files if _may_stand_for_a_folder(name)]
        text_links = _text_links(folder, (*entries.standalone_files, *candidates))
        entries = entries._replace(links=(*entries.links, *text_links))
    misnamed = [name for name in files if is_misnamed(folder, name, at_root=at_root)]
    return entries._replace(misnamed_files=tuple(sorted(misnamed)))


def with_linked_skill_files(folder: str, entries: FolderEntries) -> FolderEntries:
    """Returns the entries of a skill's folder, with those of its `skill_files` that are links in text among `links`."""
    text_links = _text_links(folder, entries.skill_files)
    if not text_links:
        return entries
    return entries._replace(links=(*entries.links, *text_links), holds_only_a_link=entries.holds_one_file)


def _may_stand_for_a_folder(name: str) -> bool:
    _stem, suffix = os.path.splitext(name)
    return not suffix[1:2].isalpha() and not is_tool_folder(name)


def _text_links(folder: str, names: tuple[str, ...]) -> list[str]:
    links = []
    for name in sorted(names):
        path = folder + os.sep + name
        with suppress(OSError):
            if os.stat(path).st_size <= LONGEST_LINK and link_text(path):
                links.append(name)
    return links


# Most skills' folders hold the same few names.
@lru_cache(maxsize=64)
def _classify(files: tuple[str, ...], folders: tuple[str, ...], links: tuple[str, ...]) -> FolderEntries:
    standalone_files = [name for name in files if name.lower().endswith(_STANDALONE_SUFFIXES)]
    wanted_folders = [name for name in folders if not is_tool_folder(name)]
    wanted_links = []
    for name in links:
        if not is_tool_folder(name) and not name.startswith(_EDITOR_LOCK_PREFIX):
            wanted_links.append(name)
    return FolderEntries(
        skill_files=skill_files(files),
        standalone_files=tuple(sorted(standalone_files)),
        folders=tuple(sorted(wanted_folders)),
        links=tuple(sorted(wanted_links)),
        holds_one_file=len(files) == 1 and not folders,
    )
