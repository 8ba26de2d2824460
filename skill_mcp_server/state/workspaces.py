"""Finds the lasting folder in which a caller's code runs, and each skill's private folders for it."""

import os
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import LimitError
from skill_mcp_server.core.files import own_folder
from skill_mcp_server.core.guard import Confined
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.paths import inside
from skill_mcp_server.core.skill import Skill
from skill_mcp_server.permissions.caller import Caller

LAYOUT = "v1"
"""The version of the folders' layout, which is part of their path."""

_OUTPUT_FOLDER = "run-output"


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
        if not self.owner.remote:
            return 0
        total = 0
        for folder, _, names in os.walk(self.root):
            for name in names:
                with suppress(OSError):
                    total += os.lstat(os.path.join(folder, name)).st_size
        return total

    def check_room(self, total: int) -> None:
        """Raises `LimitError` if the workspace may not hold `total` bytes."""
        if self.owner.remote and total > limits.WORKSPACE_BYTES:
            limit = limits.size(limits.WORKSPACE_BYTES)
            raise LimitError(
                f"The workspace would be over its limit of {limit}. Overwrite large files with empty ones."
            )

    def private_folder(self, skill: Skill) -> Path:
        """It goes by the skill's origin, so that no skill inherits the saved logins of another by taking its name."""
        homes = own_folder(self.state_dir / "homes", "--state-dir", mode=0o700)
        return homes / LAYOUT / digest(str(self.root)) / digest(skill.origin)

    def save_output(self, data: bytes, *, suffix: str) -> Path:
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}{suffix}"
        target = Confined(self.ensure(), self.root / _OUTPUT_FOLDER / name)
        target.write(data)
        return target.path
