"""What stays closed inside a folder that is otherwise open: to code, and to the workspace tools alike."""

import glob
import os
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from skill_mcp_server.config.config_file import secrets_path
from skill_mcp_server.config.hosts import BACKUP_SUFFIX, HOSTS
from skill_mcp_server.config.settings import Settings, default_config
from skill_mcp_server.core.files import walk
from skill_mcp_server.core.paths import inside, may_be_inside, real

# A program that runs unsandboxed later obeys these, so changing one is a way out.
_HOST_FILES = (
    *(name for host in HOSTS.values() for name in host.project_files),
    *(".claude/settings.json", ".claude/settings.local.json", ".cursor/hooks.json", ".opencode"),
    *(".claude/skills", ".agents/skills"),
)
_GIT_FILES = (
    ".git/hooks",
    ".git/config",
    ".git/config.worktree",
    ".git/commondir",
    ".git/modules",
    ".husky",
    ".githooks",
)
_PROJECT_MARKS = frozenset({".git", *(name.partition("/")[0] for name in _HOST_FILES)})
_PROJECT_DEPTH = 3
_ENTRIES_SEARCHED = 5000


class ProtectedPaths:
    def __init__(self, settings: Settings, *, own_files: Iterable[Path] = ()) -> None:
        home = real(Path.home())
        self.hidden: tuple[Path, ...] = (
            *(settings.config, secrets_path(settings.config), default_config().parent, *own_files),
            *(settings.state_dir, settings.cache_dir),
            # These hold other servers' keys, too.
            *(real(file) for host in HOSTS.values() for each in host.user_files for file in _with_backups(each)),
        )
        """Neither read nor changed."""
        installation = (sys.prefix, sys.base_prefix, str(Path(__file__).parent.parent))
        self._always_frozen = (*map(real, installation), home / ".gitconfig", home / ".config/git")

    def frozen(self, root: Path, sources: Iterable[str]) -> list[Path]:
        """What may be read but not changed, or created, below the writable folder `root`."""
        found = [Path(path) for path in (*map(str, self._always_frozen), *sources) if inside(path, root)]
        for project in _projects(root):
            found += _steering_files(project)
        return found

    def hides(self, path: Path, *, root: Path) -> bool:
        """A root that the operator put inside a hidden folder is not hidden by it."""
        return any(may_be_inside(path, hidden) and inside(hidden, root) for hidden in self.hidden)

    def freezes(self, path: Path, *, root: Path, sources: Iterable[str]) -> bool:
        above = [folder for folder in path.parents if inside(folder, root)]
        frozen = self.frozen(root, sources) + [folder / name for folder in above for name in _HOST_FILES + _GIT_FILES]
        return any(may_be_inside(path, form) for each in frozen for form in (each, real(each)))


def _with_backups(file: Path) -> list[str | Path]:
    return [file, *glob.glob(f"{glob.escape(str(file))}{BACKUP_SUFFIX}*")]


def _projects(root: Path) -> set[Path]:
    depth = str(root).count(os.sep) + _PROJECT_DEPTH
    entries = walk(root, enter=lambda entry: entry.path.count(os.sep) < depth and not entry.name.startswith("."))
    return {root} | {
        Path(each.path).parent for each in islice(entries, _ENTRIES_SEARCHED) if each.name in _PROJECT_MARKS
    }


def _steering_files(project: Path) -> Iterator[Path]:
    yield from (project / name for name in _HOST_FILES)
    if os.path.isdir(project / ".git"):
        yield from (project / name for name in _GIT_FILES)
    elif os.path.lexists(project / ".git"):
        yield project / ".git"
