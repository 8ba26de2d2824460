"""Lists a skill's own files and the shared ones that it cites, and finds the one that a path means."""

import os
import re
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import is_tool_folder, walk
from skill_mcp_server.core.guard import Confined, confine
from skill_mcp_server.core.names import nearest
from skill_mcp_server.core.paths import inside, is_link, is_plain_folder, real
from skill_mcp_server.core.skill import Skill
from skill_mcp_server.core.text import quote
from skill_mcp_server.formats.citations import outward_paths
from skill_mcp_server.formats.placeholders import PLUGIN_ROOT, SKILL_FOLDER
from skill_mcp_server.formats.text_links import followed
from skill_mcp_server.permissions.secret_files import is_secret_file
from skill_mcp_server.sources.plugins import listed_here

_MOST_FILES = 20_000
_MOST_SHARED = 50
_MOST_CITATIONS = 1_000
_LONGEST_PATH = 4096
_SKILL_DIR_VARIABLE = re.compile(r"^\$\{?SKILL_DIR\}?")
_USUAL_FOLDERS = ("scripts", "references", "assets")


class _Linked(NamedTuple):
    path: Path
    leads_above_the_skill: bool


class SkillFiles:
    """Decides which files a skill may show or run. `body` holds its instructions, which may cite shared files."""

    def __init__(self, skill: Skill, body: str, snapshot: Snapshot) -> None:
        if skill.folder is None:
            raise Error(f"The skill {skill.id} is a single YAML file, and has no other files. Call load_skill for it.")
        self.folder = skill.folder
        self._skill = skill
        self._body = body
        self._snapshot = snapshot

    @cached_property
    def names(self) -> list[str]:
        """The paths of all files but the main one, relative to the folder."""
        prefix_length = len(str(self.folder) + os.sep)
        names = []
        for entry in islice(walk(self.folder, enter=_is_served), _MOST_FILES):
            if self._is_listed(entry):
                relative_path = entry.path[prefix_length:]
                names.append(relative_path.replace(os.sep, "/"))
        return names

    @cached_property
    def plugin_root(self) -> Path:
        """The folder of the Claude plugin that the skill belongs to, or its own if it belongs to none."""
        upwards = [folder for folder in (self.folder, *self.folder.parents) if inside(folder, self._skill.boundary)]
        for folder in upwards:
            if (folder / ".claude-plugin").is_dir():
                # This may be a marketplace, whose plugins need no marker of their own.
                listed = listed_here(folder, root=Path(self._skill.boundary))
                inner = [each.folder for each in listed if each.folder in upwards[: upwards.index(folder)]]
                return max(inner, default=folder)
        # A plugin without that marker still keeps its skills in `skills`.
        for folder in upwards:
            if inside(self.folder, folder / "skills"):
                return folder
        return self.folder

    @cached_property
    def shared(self) -> list[Path]:
        """The files and folders that the instructions cite outside the skill's folder and inside its source."""
        shared = []
        for path, from_plugin_root in islice(outward_paths(self._body), _MOST_CITATIONS):
            base = self.plugin_root if from_plugin_root else self.folder
            opened = self.opened_by_citing(base / path)
            if opened is not None and opened not in shared:
                shared.append(opened)
            if len(shared) == _MOST_SHARED:
                break
        return shared

    def locate(self, path: str, *, script: bool = False) -> Confined:
        """Returns the file or folder that `path` means, or raises an error that says why there is none.

        It forgives what instructions get wrong: case, slashes, the folder in front, and a script's extension.
        """
        leaves_the_skill = False
        for candidate in self._candidates(path):
            existing = _find_ignoring_case(candidate)
            if existing is None and script:
                existing = _find_with_any_extension(candidate)
            if linked := self._through_text_links(existing or candidate):
                existing = linked.path
                target = None if linked.leads_above_the_skill else confine(existing, self._source_folders)
            else:
                target = self._confine(existing or candidate, exists=existing is not None)
            if self._snapshot.denied and self.is_hidden(target.path if target else real(existing or candidate)):
                # It is as if nothing were there.
                leaves_the_skill |= not inside(os.path.normpath(candidate), self.folder)
            elif target is None:
                leaves_the_skill = True
            elif _may_hold_secrets(target) or is_secret_file(candidate.name):
                raise Error(f"{quote(path)} may hold secrets, and is never served.")
            elif existing:
                return target
        if leaves_the_skill:
            raise Error(f"{quote(path)} leaves the skill. Give a path inside it, or one that it cites.")
        raise self._no_such_file(path)

    def is_hidden(self, path: str | Path) -> bool:
        """Says whether a real path belongs to another skill, which the caller does not have."""
        return self._snapshot.hides(path)

    def hidden_inside(self, folders: Collection[Path]) -> list[Path]:
        return self._snapshot.hidden_inside(folders)

    def opened_by_citing(self, cited: Path, *, alone: bool = False) -> Path | None:
        """Returns the shared file or folder that a citation gives access to. A file that is `alone` brings no other."""
        target = confine(cited, self._source_folders)
        if target is None or self.is_hidden(target.path):
            return None
        if inside(target.path, self.folder) or inside(self.folder, target.path):
            return None
        if not os.path.exists(target.path) or _may_hold_secrets(target):
            return None
        if target.path.is_dir():
            return target.path
        # A shared script needs the modules beside it, but citing one file must not open the whole source.
        if alone or inside(self.folder, target.path.parent):
            return target.path
        return target.path.parent

    def _candidates(self, path: str) -> Iterator[Path]:
        """Yields what `path` may mean, the most literal reading first."""
        text = path.strip().replace("\\", "/")
        text = SKILL_FOLDER.sub(".", text)
        text = PLUGIN_ROOT.sub(lambda _: str(self.plugin_root), text)
        text = _SKILL_DIR_VARIABLE.sub(".", text)
        if "\0" in text or len(text) > _LONGEST_PATH:
            return
        yield self.folder / text

        parts = text.split("/")
        if ".." not in parts:
            # The path may start above the skill, as in skills/pdf/scripts/fill.py.
            own_names = {self.folder.name.lower(), self._skill.id, self._skill.meta.name.lower()}
            for index, part in enumerate(parts):
                if part.lower() in own_names:
                    yield self.folder.joinpath(*parts[index + 1 :])
        if len(parts) == 1:
            for folder in _USUAL_FOLDERS:
                yield self.folder / folder / text

    def _confine(self, path: Path, *, exists: bool) -> Confined | None:
        """Returns where `path` leads, if that is the skill's own, or cited by it, or linked from it."""
        target = confine(path, [self.folder]) or confine(path, self.shared)
        if target is None and exists and self._is_through_own_link(path):
            return confine(path, self._source_folders)
        return target

    def _through_text_links(self, path: Path) -> _Linked | None:
        """Returns where `path` leads, if it exists and is reached through a link in the skill that has become text."""
        path = Path(os.path.abspath(path))
        if not inside(path, self.folder):
            return None
        current = self.folder
        targets = []
        for name in path.relative_to(self.folder).parts:
            step = current / name
            current = Path(followed(step))
            if current != step:
                targets.append(real(current))
        if not targets or not os.path.exists(current):
            return None
        return _Linked(current, leads_above_the_skill=any(inside(self.folder, target) for target in targets))

    @cached_property
    def _source_folders(self) -> list[Path]:
        """The source, and those of its skills that were linked in from beside this one."""
        boundary = Path(self._skill.boundary)
        folders = [boundary]
        if boundary != self.folder:
            return folders
        for other in self._snapshot.skills.values():
            if other.source != self._skill.source:
                continue
            folder = other.folder
            # A skill that was linked in is its own boundary.
            if folder and str(folder) == other.boundary and folder.parent == boundary.parent:
                folders.append(folder)
        return folders

    def _is_through_own_link(self, path: Path) -> bool:
        """Says whether `path` gets out through a link in the skill, which is as good as a citation.

        A link that leads back above the skill does not count.
        """
        path = Path(os.path.abspath(path))
        starts_in_the_skill = False
        for step in (path, *path.parents):
            if inside(step, self.folder) and step != self.folder:
                if inside(self.folder, real(step)):
                    return False
                starts_in_the_skill = True
        return starts_in_the_skill

    def _is_listed(self, entry: os.DirEntry[str]) -> bool:
        if entry.path == self._skill.path or is_plain_folder(entry) or not _is_served(entry):
            return False
        if entry.name == ".DS_Store" or entry.name.startswith("._"):  # These hold macOS's metadata.
            return False
        if not is_link(entry):
            return entry.is_file() and not self.is_hidden(entry.path)
        target = confine(entry.path, self._source_folders)
        return (
            target is not None
            and target.path.exists()
            and not _may_hold_secrets(target)
            and not self.is_hidden(target.path)
        )

    def _no_such_file(self, path: str) -> Error:
        similar = nearest(path, self.names)
        if similar:
            hint = f"Nearest: {', '.join(similar)}."
        else:
            hint = 'List its files with read_skill_file and the path ".".'
        return Error(f"The skill {self._skill.id} has no file {quote(path)}. {hint}")


def _is_served(entry: os.DirEntry[str]) -> bool:
    return not is_secret_file(entry.name) and not is_tool_folder(entry.name)


def _may_hold_secrets(target: Confined) -> bool:
    names = target.path.relative_to(target.root).parts
    return any(map(is_secret_file, names))


def _find_ignoring_case(path: Path) -> Path | None:
    if os.path.exists(path):
        return path
    anchor, *names = path.parts
    current = Path(anchor)
    for name in names:
        child = _child_ignoring_case(current, name)
        if child is None:
            return None
        current = child
    if not os.path.exists(current):
        return None
    return current


def _child_ignoring_case(folder: Path, wanted: str) -> Path | None:
    if os.path.exists(folder / wanted):
        return folder / wanted
    for name in _names_in(folder):
        if name.lower() == wanted.lower():
            return folder / name
    return None


def _find_with_any_extension(path: Path) -> Path | None:
    folder = _find_ignoring_case(path.parent)
    if folder is None:
        return None
    for name in _names_in(folder):
        if Path(name).stem.lower() == path.name.lower():
            return folder / name
    return None


def _names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except (OSError, ValueError):
        return []
