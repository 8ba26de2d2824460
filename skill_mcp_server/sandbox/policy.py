"""What a run may touch, and the interface of whatever enforces that."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from skill_mcp_server.core.paths import inside

Access = Literal["hidden", "read", "write"]


@dataclass(frozen=True)
class Policy:
    """All paths are real. Where they nest, the deepest decides; anything else is hidden."""

    tmp: Path
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    net: bool = False
    multi_tenant: bool = False
    """Other callers' code runs on this machine too."""

    def layers(self) -> list[tuple[str, Access]]:
        """The existing paths whose access differs from that of the folder above, outermost first."""
        groups: dict[Access, tuple[Path, ...]] = {
            "write": (*self.write, self.tmp),
            "read": self.read,
            "hidden": self.hidden,
        }
        wanted = {str(path): access for access, paths in groups.items() for path in paths}
        layers: list[tuple[str, Access]] = []
        for path in sorted(wanted, key=len):
            if wanted[path] != access_in(layers, path) and os.path.exists(path):
                layers.append((path, wanted[path]))
        return layers


def access_in(layers: list[tuple[str, Access]], path: str) -> Access:
    return next((access for folder, access in reversed(layers) if inside(path, folder)), "hidden")


def folders_to_pin(layers: list[tuple[str, Access]]) -> list[str]:
    """Returns the writable folders that code must not move: each writable root, and those above a protected path."""
    pinned = {path for path, access in layers if access == "write"}
    for path, access in layers:
        folder = os.path.dirname(path)
        while access != "write" and folder not in pinned and access_in(layers, folder) == "write":
            pinned.add(folder)
            folder = os.path.dirname(folder)
    return sorted(pinned)


class Enforcement(NamedTuple):
    wrapper: list[str]
    """The command that the launcher is run by."""
    launcher: dict[str, Any]
    """What the launcher itself has to do."""


class Sandbox(Protocol):
    name: str
    gaps: str
    """What it does not stop, for `doctor`."""
    programs: tuple[Path, ...]
    """Folders for the front of the PATH, with stand-ins for programs that would fail in it."""

    def enforce(self, policy: Policy) -> Enforcement:
        """Raises `Error` if this machine lacks what it takes."""


class Unconfined:
    name = "none"
    gaps = "Code runs with all of your rights. Only the server's environment variables are kept from it."
    programs: tuple[Path, ...] = ()

    def enforce(self, policy: Policy) -> Enforcement:
        return Enforcement([], {})
