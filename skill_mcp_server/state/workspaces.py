"""The lasting folder in which a caller's code runs, and each skill's private folders beside it."""

import os
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import LimitError
from skill_mcp_server.core.files import own_folder
from skill_mcp_server.core.guard import Confined
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.paths import inside
from skill_mcp_server.core.skill import Skill

LAYOUT = "v1"
"""The version of the folders' layout, which is part of their path."""

_OUTPUT_FOLDER = "run-output"


def callers_folder(settings: Settings) -> Path:
    """Over HTTP, each caller's workspace is a folder in this one."""
    return settings.workspace / f"callers-{LAYOUT}"


class MakeLink(Protocol):
    def __call__(self, path: str, *, upload: bool = False) -> str: ...


@dataclass(frozen=True)
class Workspace:
    root: Path
    state_dir: Path
    make_link: MakeLink | None = None
    """Set for a remote caller, whose files travel by links."""

    def ensure(self) -> Path:
        return own_folder(self.root, "--workspace")

    def link_to(self, path: str | Path, *, upload: bool = False) -> str | None:
        if self.make_link is None or not inside(path, self.root):
            return None
        return self.make_link("/".join(Path(path).relative_to(self.root).parts), upload=upload)

    def used(self) -> int:
        """Bytes that count against the limit. A local workspace has none."""
        total = 0
        for folder, _, names in os.walk(self.root) if self.make_link else ():
            for name in names:
                with suppress(OSError):
                    total += os.lstat(os.path.join(folder, name)).st_size
        return total

    def check_room(self, wanted: int) -> None:
        if self.make_link and wanted > limits.WORKSPACE_BYTES:
            limit = limits.size(limits.WORKSPACE_BYTES)
            raise LimitError(
                f"The workspace would be over its limit of {limit}. Overwrite large files with empty ones."
            )

    def private_folder(self, skill: Skill) -> Path:
        """By origin, so that a skill does not inherit the saved logins of another by taking its name."""
        homes = own_folder(self.state_dir / "homes", "--state-dir", mode=0o700)
        return homes / LAYOUT / digest(str(self.root)) / digest(skill.origin)

    def save_output(self, data: bytes, *, suffix: str) -> Path:
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}{suffix}"
        target = Confined(self.ensure(), self.root / _OUTPUT_FOLDER / name)
        target.write(data)
        return target.path
