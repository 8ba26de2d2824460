"""Confines code with Linux namespaces: it sees a file system of just what it may use, and no other process."""

import os
import subprocess
from functools import cache
from pathlib import Path

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.machine import search_path
from skill_mcp_server.core.paths import inside
from skill_mcp_server.core.programs import find_program
from skill_mcp_server.sandbox.policy import Enforcement, Layers, Policy, access_in
from skill_mcp_server.sandbox.system import system_links

_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--as-pid-1", "--new-session", "--die-with-parent")


class Bubblewrap:
    """Runs the launcher inside `bwrap`."""

    name = "bubblewrap"
    has_own_network = True
    launcher_listens = True
    gaps = "With the network granted, code also reaches this machine's own ports and abstract sockets."
    programs: tuple[Path, ...] = ()

    def enforce(self, policy: Policy) -> Enforcement:
        program = find_program("bwrap", search_path())
        if program is None:
            raise Error("it is not installed (the package is called bubblewrap)")
        command = [program, *_ISOLATION]
        if policy.net:
            command.append("--share-net")
        command += ["--proc", "/proc", "--dev", "/dev"]
        command += _shared_memory_options(program, policy)
        command += _file_system_options(policy)
        command.append("--")
        return Enforcement(wrapper=command, launcher=policy.proxy.for_launcher() if policy.proxy else {})


def _file_system_options(policy: Policy) -> list[str]:
    """Returns the options that build the file system. Their order matters, since a mount covers earlier ones."""
    layers = policy.layers()
    options = []
    tmpfs_mounts = ["/dev", "/"]

    if access_in(layers, "/tmp") == "hidden":
        options += ["--bind", str(policy.tmp), "/tmp"]
        for folder in _prepare_mount_points_in_tmp(policy.tmp, layers):
            options += ["--tmpfs", folder]
            tmpfs_mounts.append(folder)

    for path, access in _with_pinned_folders(layers, policy.folders_to_pin(layers)).items():
        if access == "write":
            options += ["--bind", path, path]
        elif access == "read":
            options += ["--ro-bind", path, path]
        elif os.path.isdir(path):  # A hidden folder looks empty,
            options += ["--tmpfs", path]
            tmpfs_mounts.append(path)
        else:  # and a hidden file is covered by the null device.
            options += ["--ro-bind", os.devnull, path]

    for link, target in system_links():
        if access_in(layers, link) == "hidden":
            options += ["--symlink", target, link]

    # Memory limits do not count a tmpfs, so all but /dev/shm end up read-only.
    for path in tmpfs_mounts:
        if access_in(layers, path) == "hidden":
            options += ["--remount-ro", path]
    return options


def _prepare_mount_points_in_tmp(own_tmp: Path, layers: Layers) -> list[str]:
    """Returns the folders at the top of /tmp that hold a layer, and deletes links of those names from `own_tmp`.

    Each gets a tmpfs, so that no mount point is reached through a link that code left there.
    """
    names = set()
    for path in layers:
        if path != "/tmp" and inside(path, "/tmp"):
            _root, _tmp, name, *_ = Path(path).parts
            names.add(name)

    folders = []
    for name in names:
        if (own_tmp / name).is_symlink():
            (own_tmp / name).unlink()
        if os.path.isdir(f"/tmp/{name}"):
            folders.append(f"/tmp/{name}")
    return folders


def _with_pinned_folders(layers: Layers, pinned: list[str]) -> Layers:
    """Adds a layer for each folder that must stay in place, because a mount point cannot be renamed."""
    combined: Layers = dict.fromkeys(pinned, "write")
    combined.update(layers)
    return {path: combined[path] for path in sorted(combined, key=len)}


def _shared_memory_options(program: str, policy: Policy) -> list[str]:
    if _can_limit_tmpfs(program):
        return ["--size", str(limits.FILE_BYTES), "--tmpfs", "/dev/shm"]
    # On disk, it cannot fill the memory.
    return ["--bind", str(policy.tmp), "/dev/shm"]


@cache
def _can_limit_tmpfs(program: str) -> bool:
    # bubblewrap has `--size` from version 0.7, and Ubuntu 22.04 has 0.6.
    usage = subprocess.run([program, "--help"], input=b"", capture_output=True, check=False).stdout
    return b"--size" in usage
