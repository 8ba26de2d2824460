"""The lasting folder in which a caller's code runs, and each skill's private folders beside it."""

import secrets
import time
from dataclasses import dataclass
from pathlib import Path

from skill_mcp_server.core.errors import Error, reason
from skill_mcp_server.core.guard import Confined
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.skill import Skill

LAYOUT = "v1"
"""The version of the folders' layout, which is part of their path."""

_OUTPUT_FOLDER = "run-output"


@dataclass(frozen=True)
class Workspace:
    root: Path
    state_dir: Path

    def ensure(self) -> Path:
        try:
            self.root.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Error(
                f"The workspace {self.root} cannot be made: {reason(error)}. Choose another --workspace."
            ) from None
        return self.root

    def private_folder(self, skill: Skill) -> Path:
        """By origin, so that a skill does not inherit the saved logins of another by taking its name."""
        homes = self.state_dir / "homes"
        homes.mkdir(mode=0o700, parents=True, exist_ok=True)
        return homes / LAYOUT / digest(str(self.root)) / digest(skill.origin)

    def save_output(self, text: str) -> Path:
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}.txt"
        target = Confined(self.ensure(), self.root / _OUTPUT_FOLDER / name)
        target.write(text.encode(errors="replace"))
        return target.path
