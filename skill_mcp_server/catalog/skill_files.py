"""A skill's own files and the shared ones that it cites: which there are, and which one a path means."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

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
from skill_mcp_server.permissions.secret_files import is_secret_file

_MOST_FILES = 20_000
_MOST_SHARED = 50


class SkillFiles:
    def __init__(self, skill: Skill, body: str, snapshot: Snapshot) -> None:
        if skill.folder is None:
            raise Error(f"The skill {skill.id} is a single YAML file, and has no other files. Call load_skill for it.")
        self.folder = skill.folder
        self._skill = skill
        self._body = body
        self._snapshot = snapshot

    @cached_property
    def names(self) -> list[str]:
        """Every file but the main one, relative to the folder."""
        start = len(str(self.folder)) + 1
        return [
            entry.path[start:].replace(os.sep, "/")
            for entry in islice(walk(self.folder, enter=_is_served), _MOST_FILES)
            if entry.path != self._skill.path and not is_plain_folder(entry) and self._is_listed(entry)
        ]

    @cached_property
    def plugin_root(self) -> Path:
        """The folder of the Claude plugin that the skill belongs to, or its own if it belongs to none."""
        above = [folder for folder in (self.folder, *self.folder.parents) if inside(folder, self._skill.boundary)]
        marked = (folder for folder in above if (folder / ".claude-plugin").is_dir())
        holding = (folder for folder in above[1:] if inside(self.folder, folder / "skills"))
        return next(marked, None) or next(holding, self.folder)

    @cached_property
    def shared(self) -> list[Path]:
        """What the instructions cite outside the skill's folder and inside its source."""
        found: dict[Path, None] = {}
        for path, from_plugin in islice(outward_paths(self._body), 20 * _MOST_SHARED):
            target = confine((self.plugin_root if from_plugin else self.folder) / path, self._reach)
            if target is None or inside(target.path, self.folder) or inside(self.folder, target.path):
                continue
            if os.path.exists(target.path) and not _is_withheld(target):
                # A shared script needs the modules beside it, but citing one file must not open the whole source.
                beside = target.path.parent
                found[target.path if target.path.is_dir() or inside(self.folder, beside) else beside] = None
        return list(found)[:_MOST_SHARED]

    def locate(self, path: str, *, script: bool = False) -> Confined:
        """Forgives what instructions get wrong: case, slashes, the folder in front, a script's extension."""
        refusal = None
        for candidate in self._candidates(path):
            found = _ignoring_case(candidate) or (_with_extension(candidate) if script else None)
            target = confine(found or candidate, [self.folder]) or confine(found or candidate, self.shared)
            if target is None and found and self._is_own_link(found):
                target = confine(found, self._reach)
            if target is None:
                refusal = refusal or f"{quote(path)} leaves the skill. Give a path inside it, or one that it cites."
            elif _is_withheld(target) or is_secret_file(candidate.name):
                raise Error(f"{quote(path)} may hold secrets, and is never served.")
            elif found:
                return target
        raise Error(refusal or self._missing(path))

    def _candidates(self, path: str) -> Iterator[Path]:
        text = PLUGIN_ROOT.sub(lambda _: str(self.plugin_root), SKILL_FOLDER.sub(".", path.strip().replace("\\", "/")))
        text = re.sub(r"^\$\{?SKILL_DIR\}?", ".", text)
        if "\0" in text or len(text) > 4096:
            return
        yield self.folder / text
        parts = text.split("/")
        own_names = {self.folder.name.lower(), self._skill.id, self._skill.meta.name.lower()}
        if ".." not in parts:
            yield from (
                self.folder.joinpath(*parts[at + 1 :]) for at, part in enumerate(parts) if part.lower() in own_names
            )
        if len(parts) == 1:
            yield from (self.folder / folder / text for folder in ("scripts", "references", "assets"))

    @cached_property
    def _reach(self) -> list[Path]:
        """The source, and those of its skills that were linked in from beside this one."""
        boundary = Path(self._skill.boundary)
        if boundary != self.folder:
            return [boundary]
        skills = (each for each in self._snapshot.skills.values() if each.source == self._skill.source)
        linked = (each.folder for each in skills if each.folder and str(each.folder) == each.boundary)
        return [boundary, *(folder for folder in linked if folder.parent == boundary.parent)]

    def _is_own_link(self, path: Path) -> bool:
        """A link in the skill to a shared place is as good as a citation, unless it leads back above the skill."""
        path = Path(os.path.abspath(path))
        steps = [step for step in (path, *path.parents) if inside(step, self.folder) and step != self.folder]
        return bool(steps) and not any(inside(self.folder, real(step)) for step in steps)

    def _is_listed(self, entry: os.DirEntry[str]) -> bool:
        if not _is_served(entry) or entry.name == ".DS_Store" or entry.name.startswith("._"):
            return False
        if not is_link(entry):
            return entry.is_file()
        target = confine(entry.path, self._reach)
        return target is not None and target.path.exists() and not _is_withheld(target)

    def _missing(self, path: str) -> str:
        close = nearest(path, self.names)
        hint = f"Nearest: {', '.join(close)}." if close else 'List its files with read_skill_file and the path ".".'
        return f"The skill {self._skill.id} has no file {quote(path)}. {hint}"


def _is_served(entry: os.DirEntry[str]) -> bool:
    return not is_secret_file(entry.name) and not is_tool_folder(entry.name)


def _is_withheld(target: Confined) -> bool:
    return any(map(is_secret_file, target.path.relative_to(target.root).parts))


def _ignoring_case(path: Path) -> Path | None:
    if os.path.exists(path):
        return path
    current = Path(path.anchor)
    for part in path.parts[1:]:
        if not os.path.exists(current / part):
            part = next((name for name in _names_in(current) if name.lower() == part.lower()), "")
        if not part:
            return None
        current /= part
    return current if os.path.exists(current) else None


def _with_extension(path: Path) -> Path | None:
    folder = _ignoring_case(path.parent)
    names = _names_in(folder) if folder else []
    return next((folder / name for name in names if folder and Path(name).stem.lower() == path.name.lower()), None)


def _names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except (OSError, ValueError):
        return []
