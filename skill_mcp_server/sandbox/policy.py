"""Says what a run may touch, and defines the interface of whatever enforces that."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from skill_mcp_server.core.paths import inside

Access = Literal["hidden", "read", "write"]


class Layer(NamedTuple):
    """Gives the access to a path, and to everything in it that has no layer of its own."""

    path: str
    access: Access


@dataclass(frozen=True)
class Policy:
    """Lists what one run may use. All paths are real. Where they nest, the deepest decides; anything else is hidden."""

    tmp: Path
    """The run's own temporary folder, which is writable."""
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    net: bool = False
    multi_tenant: bool = False
    """Whether other callers' code runs on this machine too."""

    def layers(self) -> list[Layer]:
        """Returns the existing paths whose access differs from that of the folder above, outermost first."""
        # A path that is listed twice gets the stricter access, which is set later.
        wanted: dict[str, Access] = {}
        for writable in (*self.write, self.tmp):
            wanted[str(writable)] = "write"
        for readable in self.read:
            wanted[str(readable)] = "read"
        for hidden in self.hidden:
            wanted[str(hidden)] = "hidden"

        layers: list[Layer] = []
        for path in sorted(wanted, key=len):
            access = wanted[path]
            if access != access_in(layers, path) and os.path.exists(path):
                layers.append(Layer(path, access))
        return layers


def access_in(layers: list[Layer], path: str) -> Access:
    """Returns the access of the deepest layer that holds `path`."""
    for layer in reversed(layers):
        if inside(path, layer.path):
            return layer.access
    return "hidden"


def folders_to_pin(layers: list[Layer]) -> list[str]:
    """Returns the writable folders that code must not move: each writable root, and those above a protected path."""
    pinned = {layer.path for layer in layers if layer.access == "write"}
    for layer in layers:
        if layer.access == "write":
            continue
        folder = os.path.dirname(layer.path)
        while folder not in pinned and access_in(layers, folder) == "write":
            pinned.add(folder)
            folder = os.path.dirname(folder)
    return sorted(pinned)


class Enforcement(NamedTuple):
    """Says how a command has to be started for a policy to hold."""

    wrapper: list[str]
    """The command that the launcher is run by."""
    launcher: dict[str, Any]
    """What the launcher itself has to do. `inside/launcher.py` lists the keys."""


class Sandbox(Protocol):
    """Confines a process by one of the operating system's means."""

    name: str
    gaps: str
    """What it does not stop, for `doctor`."""
    programs: tuple[Path, ...]
    """Folders for the front of the PATH, with stand-ins for programs that would fail in it."""

    def enforce(self, policy: Policy) -> Enforcement:
        """Returns how to start a command under `policy`. Raises `Error` if this machine lacks what it takes."""


class Unconfined:
    """Stands in for a sandbox under `--sandbox none`, and enforces nothing."""

    name = "none"
    gaps = "Code runs with all of your rights. Only the server's environment variables are kept from it."
    programs: tuple[Path, ...] = ()

    def enforce(self, policy: Policy) -> Enforcement:
        return Enforcement(wrapper=[], launcher={})
