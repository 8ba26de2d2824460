"""Finds the lasting folder in which a caller's code runs, and each skill's private folders for it."""

import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import LimitError
from skill_mcp_server.core.files import own_folder
from skill_mcp_server.core.guard import Confined
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.paths import folded_names, inside
from skill_mcp_server.core.skill import Skill
from skill_mcp_server.permissions.caller import Caller
from skill_mcp_server.permissions.origins import without_ref
from skill_mcp_server.state.disk_use import bytes_in, note_growth

LAYOUT = "v1"
"""The version of the folders' layout, which is part of their path."""

_OUTPUT_FOLDER = "run-output"
_OUTPUT_NAME = re.compile(r"\d{8}-\d{6}-[0-9a-f]{6}(\.\w+)?")
_LOCK_POLL_SECONDS = 0.005


def callers_folder(settings: Settings) -> Path:
    """Returns the folder that holds the workspace of each remote caller."""
    return settings.workspace / f"callers-{LAYOUT}"


@dataclass(frozen=True, kw_only=True)
class Workspace:
    """Is one caller's folder. A remote caller's has a limit, and its files travel by links."""

    root: Path
    state_dir: Path
    owner: Caller

    @classmethod
    def of(cls, caller: Caller, settings: Settings) -> Self:
        root = callers_folder(settings) / caller.id if caller.remote else settings.workspace
        return cls(root=root, state_dir=settings.state_dir, owner=caller)

    @property
    def project(self) -> Path:
        """Returns the folder that the user works in. Claude Code names it to the servers that it starts."""
        named = None if self.owner.remote else os.environ.get("CLAUDE_PROJECT_DIR")
        return Path(named) if named else self.root

    def ensure(self) -> Path:
        """Makes the folder if it is missing, and returns it."""
        return own_folder(self.root, "--workspace")

    def link_to(self, path: str | Path, *, upload: bool = False) -> str | None:
        """Returns a link if the owner is remote and `path` is theirs."""
        if self.owner.make_link is None or not inside(path, self.root):
            return None
        return self.owner.make_link("/".join(Path(path).relative_to(self.root).parts), upload=upload)

    def used(self) -> int:
        """Returns the bytes that count against the limit."""
        return bytes_in(self.root) if self.owner.remote else 0

    def note_growth(self, added: int) -> None:
        """Keeps `used` true after something was written."""
        note_growth(self.root, added)

    def check_room(self, total: int) -> None:
        """Raises `LimitError` if the workspace may not hold `total` bytes."""
        if self.owner.remote and total > limits.WORKSPACE_BYTES:
            limit = limits.size(limits.WORKSPACE_BYTES)
            raise LimitError(
                f"The workspace would be over its limit of {limit}. Overwrite large files with empty ones."
            )

    @contextmanager
    def editing(self, path: Path) -> Iterator[None]:
        """Keeps other calls, and other servers with this state folder, from changing `path` meanwhile."""
        # Importing filelock takes 15 ms, and most sessions write no file.
        from filelock import FileLock  # noqa: PLC0415

        # Paths share 256 locks, so that the lock files do not pile up.
        name = digest(*folded_names(path), length=2)
        with FileLock(own_folder(self.state_dir / "locks", "--state-dir") / name, poll_interval=_LOCK_POLL_SECONDS):
            yield

    def private_folder(self, skill: Skill) -> Path:
        """It goes by the skill's origin, so that no skill inherits the saved logins of another by taking its name."""
        homes = own_folder(self.state_dir / "homes", "--state-dir", mode=0o700) / LAYOUT / digest(str(self.root))
        folder = homes / digest(without_ref(skill.origin))
        with_ref = homes / digest(skill.origin)  # Version 0.1 kept a folder for each git ref.
        if not folder.exists():
            with suppress(OSError):
                with_ref.rename(folder)
        return folder

    def save_output(self, data: bytes, *, suffix: str) -> Path:
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}{suffix}"
        target = Confined(self.ensure(), self.root / _OUTPUT_FOLDER / name)
        with suppress(FileNotFoundError):
            self._trim_output(to=limits.SAVED_OUTPUT_BYTES - len(data))
        target.write(data)
        return target.path

    def _trim_output(self, *, to: int) -> None:
        """Deletes the oldest saved output. Whatever else the user keeps in that folder stays, and does not count."""
        folder = Confined(self.root, self.root / _OUTPUT_FOLDER)
        saved = [(name, status) for name, status in folder.entries() if _OUTPUT_NAME.fullmatch(name)]
        total = sum(status.st_size for _, status in saved)
        for name, status in sorted(saved, key=lambda item: item[1].st_mtime_ns):
            if total <= to:
                return
            with suppress(OSError):
                Confined(self.root, folder.path / name).delete()
            total -= status.st_size
