"""Says what a run may touch, and defines the interface of whatever enforces that."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

Access = Literal["hidden", "read", "write"]
Layers = dict[str, Access]
"""The access to each path, outermost first. It also holds for all below the path that has no layer of its own."""

Carries = Literal["everything", "remote hosts", "nothing"]


class ProxyEndpoint(NamedTuple):
    """Says where on 127.0.0.1 a run finds its proxy."""

    port: int
    carries: Carries = "everything"
    """A run with the whole network needs it only to reach the operator's proxy, or only for its service."""
    channel: int | None = None
    """The descriptor through which the launcher gives the server its listeners, if the launcher opens those."""
    server_ports: tuple[int, ...] = ()
    """The ports on which the run finds the servers of its skill's jobs."""

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def for_launcher(self) -> dict[str, object]:
        """Returns the keys that make the launcher open the listeners."""
        return {"channel": self.channel, "ports": [self.port, *self.server_ports]} if self.channel else {}


@dataclass(frozen=True)
class Policy:
    """Lists what one run may use. All paths are real. Where they nest, the deepest decides; anything else is hidden."""

    tmp: Path
    """The run's own temporary folder, which is writable."""
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    secret_files: tuple[Path, ...] = ()
    """These are hidden too, unless a sandbox could do that only by closing the writable folder around them."""
    movable: tuple[Path, ...] = ()
    """These are read-only, but code may move the folders above them."""
    absent: tuple[Path, ...] = ()
    """These do not exist. A sandbox that can keep them from being made does so."""
    net: bool = False
    proxy: ProxyEndpoint | None = None
    """Without `net`, this is all that code can connect to, apart from its own servers."""
    listens_on: int | None = None
    """The port of the run's own server, for a sandbox that has to know it beforehand."""
    browser: bool = False
    """The code drives a browser, for which a sandbox may have to allow more."""
    multi_tenant: bool = False
    """Whether other callers' code runs on this machine too."""

    def layers(self) -> Layers:
        """Returns the existing paths whose access differs from that of the folder above, outermost first."""
        # A path that is listed twice gets the stricter access, which is set later.
        wanted: dict[str, Access] = {}
        for writable in (*self.write, self.tmp):
            wanted[str(writable)] = "write"
        for readable in (*self.read, *self.movable):
            wanted[str(readable)] = "read"
        for hidden in (*self.hidden, *self.secret_files):
            wanted[str(hidden)] = "hidden"

        layers: Layers = {}
        for path in sorted(wanted, key=len):
            if wanted[path] != access_in(layers, path) and os.path.exists(path):
                layers[path] = wanted[path]
        return layers

    def folders_to_pin(self, layers: Layers) -> list[str]:
        """Returns the writable folders that code must not move: each root, and those above a protected path."""
        movable = set(map(str, self.movable))
        pinned = {path for path, access in layers.items() if access == "write"}
        for path, access in layers.items():
            if access == "write" or path in movable:
                continue
            folder = os.path.dirname(path)
            while folder not in pinned and access_in(layers, folder) == "write":
                pinned.add(folder)
                folder = os.path.dirname(folder)
        return sorted(pinned)


def access_in(layers: Layers, path: str) -> Access:
    """Returns the access of the deepest layer that holds `path`."""
    while path not in layers:
        parent = os.path.dirname(path)
        if parent == path:
            return "hidden"
        path = parent
    return layers[path]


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
    has_own_network: bool
    """Code without the whole network is in a network namespace, where the server's 127.0.0.1 is not its own."""
    launcher_listens: bool
    """The launcher opens the ports that such code connects to, and knows which servers are the run's own."""
    programs: tuple[Path, ...]
    """Folders for the front of the PATH, with stand-ins for programs that would fail in it."""

    def enforce(self, policy: Policy) -> Enforcement:
        """Returns how to start a command under `policy`. Raises `Error` if this machine lacks what it takes."""


class Unconfined:
    """Stands in for a sandbox under `--sandbox none`, and enforces nothing."""

    name = "none"
    has_own_network = False
    launcher_listens = False
    gaps = "Code runs with all of your rights. Only the server's environment variables are kept from it."
    programs: tuple[Path, ...] = ()

    def enforce(self, policy: Policy) -> Enforcement:
        return Enforcement(wrapper=[], launcher={})
