"""Gathers all the files that a skill needs in order to work away from its source."""

import os
import stat
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.catalog.catalog import read_document
from skill_mcp_server.catalog.skill_files import SkillFiles
from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.guard import Confined, confine
from skill_mcp_server.core.paths import inside
from skill_mcp_server.core.skill import Skill
from skill_mcp_server.core.text import encodable, quote
from skill_mcp_server.execution.shared_code import code_of
from skill_mcp_server.formats.text_links import LONGEST_LINK, followed
from skill_mcp_server.library.contents import Files, is_portable, is_tracked, name_from
from skill_mcp_server.permissions.secret_files import is_secret_file
from skill_mcp_server.sources.folder_writer import DEEPEST_PATH
from skill_mcp_server.sources.plugins import MANIFESTS, MARKETPLACE

_PLUGIN_ROOT = "CLAUDE_PLUGIN_ROOT"


class Gathered(NamedTuple):
    """Holds a skill's files, by their paths from its own folder."""

    files: Files
    inner: str = "."
    """Where that folder has to lie below the top, so that the shared files keep their places around it."""
    remarks: tuple[str, ...] = ()


def gather_skill(skill: Skill, snapshot: Snapshot) -> Gathered:
    """Returns the skill's own files, and the shared ones that it could reach if its source were served."""
    gatherer = Gatherer(Path(skill.path).parent, root=Path(skill.boundary))
    if skill.folder is None:
        gatherer.add(Path(skill.path))
        return gatherer.result()

    body = read_document(skill).content.body
    files = SkillFiles(skill, body, snapshot)
    code = code_of(files)
    places = [skill.folder, *code.shared]
    top = [*places]
    if _PLUGIN_ROOT in body or code.shared or any(_PLUGIN_ROOT in code.text(path) for path in code.scripts):
        top.append(files.plugin_root)
        # Outside a folder called `skills`, only a manifest shows where the plugin starts.
        if not inside(skill.folder, files.plugin_root / "skills"):
            manifests = [files.plugin_root / name for name in (MANIFESTS[0], MARKETPLACE)]
            places += [path for path in manifests if path.is_file()][:1]
    for place in places:
        gatherer.add(place)
    return gatherer.result(inner=name_from(Path(os.path.commonpath(top)), skill.folder))


def gather_command(command: Skill, *, plugin_folder: Path) -> Gathered:
    """Returns a plugin's command as a skill of that plugin, with the files that it cites."""
    files = SkillFiles(command, read_document(command).content.body, Snapshot())
    files.plugin_root = plugin_folder
    inner = f"skills/{command.id}"
    gatherer = Gatherer(plugin_folder / inner, root=Path(command.boundary))
    shared = [place for place in files.shared if inside(place, plugin_folder)]
    for place in shared:
        gatherer.add(place)
    gatherer.files["SKILL.md"] = Confined(Path(command.boundary), Path(command.path))
    return gatherer.result(inner=inner if shared else ".")


class Gatherer:
    """Lists files for the skill in `folder`. A link stands for what it leads to, if that is inside `root`."""

    def __init__(self, folder: Path, *, root: Path) -> None:
        self.files: Files = {}
        self._folder = folder
        self._root = root
        self._remarks: list[str] = []
        self._entries = 0
        self._bytes = 0

    def add(self, path: Path) -> None:
        self._add(path, self._target_of(path), above=())

    def result(self, *, inner: str = ".") -> Gathered:
        return Gathered(self.files, inner, tuple(dict.fromkeys(self._remarks)))

    def _add(self, path: Path, target: Confined | None, *, above: tuple[Path, ...]) -> None:
        name = name_from(self._folder, path)
        self._entries += 1
        if target is None:
            self._leave_out(name, "it is a link that leads nowhere, out of the source, or to a secret")
        elif not is_portable(name) or len(above) > DEEPEST_PATH:
            self._leave_out(name, "not every system allows its name")
        elif target.path.is_file():
            self._bytes += target.path.stat().st_size
            self.files[name] = target
        elif target.path.is_dir() and not any(inside(folder, target.path) for folder in above):
            for child, status in target.entries():
                if is_secret_file(child) and child != ".git":
                    self._leave_out(name_from(self._folder, path / child), "it may hold secrets")
                elif is_tracked(child) or not is_portable(child):
                    self._add(path / child, self._child(target, child, status), above=(*above, target.path))

        if self._entries > limits.ARCHIVE_ENTRIES or self._bytes > limits.ARCHIVE_BYTES:
            most = f"{limits.ARCHIVE_ENTRIES:,} files or {limits.size(limits.ARCHIVE_BYTES)}"
            raise Error(f"{quote(self._folder.name)} is over the limit of {most} for one skill.")

    def _child(self, folder: Confined, name: str, status: os.stat_result) -> Confined | None:
        path = folder.path / name
        if stat.S_ISREG(status.st_mode) and (status.st_size > LONGEST_LINK or not self._is_text_link(path)):
            return Confined(self._root, path)
        return self._target_of(Path(followed(path)) if stat.S_ISREG(status.st_mode) else path)

    def _is_text_link(self, path: Path) -> bool:
        return followed(path) != str(path) and self._target_of(Path(followed(path))) is not None

    def _target_of(self, path: Path) -> Confined | None:
        target = confine(path, [self._root])
        if target is None or not target.path.exists():
            return None
        return None if any(map(is_secret_file, target.path.relative_to(self._root).parts)) else target

    def _leave_out(self, name: str, cause: str) -> None:
        self._remarks.append(f"{quote(encodable(name))} is left out, because {cause}.")
