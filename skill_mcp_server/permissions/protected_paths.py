"""Says what stays closed inside a folder that is otherwise open, to code and to the workspace tools alike."""

import glob
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from skill_mcp_server.config.config_file import secrets_path
from skill_mcp_server.config.hosts import BACKUP_SUFFIX, HOSTS
from skill_mcp_server.config.settings import Settings, default_config
from skill_mcp_server.core.paths import inside, may_be_inside, real
from skill_mcp_server.permissions.obeyed_files import PROJECT_DEPTH, obeyed_in, obeyed_part
from skill_mcp_server.permissions.rights import ReadFolder, Right, WriteFolder
from skill_mcp_server.permissions.secret_files import is_programs_own, is_secret_file


class ProtectedPaths:
    """Knows the hidden paths, which are neither read nor changed, and the read-only ones."""

    def __init__(self, settings: Settings, *, also_hidden: Iterable[Path] = ()) -> None:
        own = [settings.config, secrets_path(settings.config), default_config().parent]
        own += [file for file in (settings.upstream, settings.hooks, settings.token_file) if file]
        own += [*also_hidden, settings.state_dir, settings.cache_dir]
        self.hidden = (*own, *_host_configurations())

        home = real(Path.home())
        installation = [Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parent.parent]
        self._always_read_only = [*(real(folder) for folder in installation), home / ".gitconfig", home / ".config/git"]
        if moved := os.environ.get("CLAUDE_CONFIG_DIR"):  # It stands in for ~/.claude.
            self._always_read_only += [real(moved) / "settings.json", real(moved) / "skills"]

    def read_only_below(self, root: Path, sources: Iterable[str]) -> list[Path]:
        """Returns the sources, the server's installation and git's settings that lie in the writable folder `root`."""
        found = [path for path in self._always_read_only if inside(path, root)]
        return found + [Path(source) for source in sources if inside(source, root)]

    def hides(self, path: Path, *, root: Path) -> bool:
        """Says whether `path` is hidden. A root that the operator put inside a hidden folder is not hidden by it."""
        return any(may_be_inside(path, hidden) and inside(hidden, root) for hidden in self.hidden)

    def forbids_writing(self, path: Path, *, root: Path, sources: Iterable[str]) -> bool:
        """Says whether `path` is read-only, or would be once the folders above it were a project."""
        if obeyed_part(path, root=root):
            return True
        protected = self.read_only_below(root, sources)
        # An obeyed name may be a link to `path`.
        folders_above = [folder for folder in reversed(path.parents) if inside(folder, root)]
        for project in folders_above[: PROJECT_DEPTH + 1]:
            protected += obeyed_in(project)
        return any(may_be_inside(path, each) or may_be_inside(path, real(each)) for each in protected)

    def right_to(self, path: Path, *, writing: bool, sources: Iterable[str]) -> Right | None:
        """Returns what to ask for after the real path `path` was refused, if anything.

        The grant has to work. It must also not open the whole home folder, or a place for keys such as `.ssh`.
        What is written among programs' settings can start a program outside the sandbox, so that is never offered.
        """
        if self.hides(path, root=Path(path.anchor)) or any(is_secret_file(name) for name in path.parts):
            return None
        folder = path if os.path.isdir(path) else path.parent
        opens_home = inside(real(Path.home()), folder)
        if not writing:
            if opens_home:  # A document that lies there can be granted by itself. Settings and histories are not.
                is_document = os.path.isfile(path) and not path.name.startswith(".")
                return ReadFolder(str(path)) if is_document else None
            return ReadFolder(str(folder)) if os.path.exists(path) and os.access(path, os.R_OK) else None

        if opens_home or is_programs_own(folder) or not os.path.isdir(folder) or not os.access(folder, os.W_OK):
            return None
        is_in_source = any(inside(path, source) for source in sources)
        if is_in_source or self.forbids_writing(path, root=folder, sources=sources):
            return None
        return WriteFolder(str(folder))


def _host_configurations() -> list[Path]:
    """Returns the hosts' own files and their backups, which hold other servers' keys too."""
    files = []
    for host in HOSTS.values():
        for file in host.user_files:
            backups = glob.glob(f"{glob.escape(str(file))}{BACKUP_SUFFIX}*")
            files += [real(file), *(real(backup) for backup in backups)]
    return files
