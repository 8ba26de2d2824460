"""Finds the skill that `plugin:skill` means, which is how a plugin's skills name each other."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.core.names import loosely
from skill_mcp_server.core.paths import inside
from skill_mcp_server.core.skill import Skill
from skill_mcp_server.sources.plugins import listed_here, plugin_in

_QUALIFIED_NAME = re.compile(r"/?(?P<plugin>[\w.-]+):(?P<skill>[\w.-]+)")


class QualifiedName(NamedTuple):
    """Holds the two parts of `plugin:skill`, each in its loose form."""

    plugin: str
    skill: str


def qualified_name(name: str) -> QualifiedName | None:
    match = _QUALIFIED_NAME.fullmatch(loosely(name))
    if match is None:
        return None
    return QualifiedName(match["plugin"], match["skill"])


def find_in_plugin(name: QualifiedName, skills: Sequence[Skill]) -> Skill | None:
    """Returns the skill of that name in that plugin, or else the only one that belongs to no plugin.

    People copy skills out of their plugin, and those still call each other by its name. If the plugin's folder is
    there, though, a skill from elsewhere is not the one that was meant.
    """
    namesakes = [skill for skill in skills if name.skill in _names_of(skill)]
    # The one that kept its plain id has the shortest.
    namesakes.sort(key=lambda skill: len(skill.id))

    without_plugin = []
    for skill in namesakes:
        plugins = set(_declared_plugins(skill))
        if name.plugin in plugins:
            return skill
        if not plugins:
            without_plugin.append(skill)
    for skill in namesakes:
        if name.plugin in _place_names(skill):
            return skill
    for skill in without_plugin:
        if _is_in_folder_of(name.plugin, skill):
            return skill
    if len({skill.id for skill in without_plugin}) != 1:
        return None
    if any(_is_in_folder_of(name.plugin, skill) for skill in skills):
        return None
    return without_plugin[0]


def _is_in_folder_of(plugin: str, skill: Skill) -> bool:
    """Says whether a folder above the skill has the plugin's name in its own, as `superpowers-main` has."""
    if plugin not in loosely(skill.path):  # This spares most skills the slower look.
        return False
    return any(f"-{plugin}-" in f"-{place}-" for place in _place_names(skill))


def _names_of(skill: Skill) -> tuple[str, str]:
    folder_name = os.path.basename(os.path.dirname(skill.path))
    if skill.meta.kind != "instructions":
        folder_name = ""
    return loosely(skill.meta.name), loosely(folder_name)


def _place_names(skill: Skill) -> list[str]:
    """Returns the source's prefix and the folders above the skill. Without a manifest, a folder names the plugin."""
    return [loosely(name) for name in (skill.source.prefix, *Path(skill.path).parent.parent.parts)]


def _declared_plugins(skill: Skill) -> Iterator[str]:
    """Yields the loose names of the plugins that a manifest or a marketplace puts the skill in."""
    root = Path(skill.boundary)
    has_manifest = False
    for folder in Path(skill.path).parents:
        if not inside(folder, root):
            return
        for plugin in listed_here(folder, root=root):
            if plugin.holds(skill.path):
                yield loosely(plugin.name)
        if not has_manifest and (nearest := plugin_in(folder, root=root)):
            has_manifest = True
            yield loosely(nearest.name)
