"""Linux namespaces: code sees a file system of just what it may use, and no other process."""

import os
import subprocess
from functools import cache
from pathlib import Path

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.machine import search_path
from skill_mcp_server.core.paths import inside
from skill_mcp_server.core.programs import find_program
from skill_mcp_server.sandbox.policy import Access, Enforcement, Policy, access_in, folders_to_pin
from skill_mcp_server.sandbox.system import system_links

_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--as-pid-1", "--new-session", "--die-with-parent")


class Bubblewrap:
    name = "bubblewrap"
    gaps = "With the network granted, code also reaches this machine's own ports and abstract sockets."
    programs: tuple[Path, ...] = ()

    def enforce(self, policy: Policy) -> Enforcement:
        program = find_program("bwrap", search_path())
        if program is None:
            raise Error("it is not installed (the package is called bubblewrap)")
        layers = policy.layers()
        mounts = ["--proc", "/proc", "--dev", "/dev", *_shared_memory(program, policy)]
        # Memory limits do not count a tmpfs, so all but /dev/shm end up read-only.
        sealed = ["/dev", "/"]
        if access_in(layers, "/tmp") == "hidden":
            mounts += ["--bind", str(policy.tmp), "/tmp"]
            for scaffold in _scaffolds(policy.tmp, layers):
                mounts += ["--tmpfs", scaffold]
                sealed.append(scaffold)
        for path, access in _mounts(layers):
            if access != "hidden":
                mounts += ["--bind" if access == "write" else "--ro-bind", path, path]
            elif os.path.isdir(path):
                mounts += ["--tmpfs", path]
                sealed.append(path)
            else:
                mounts += ["--ro-bind", os.devnull, path]
        for link, target in system_links():
            if access_in(layers, link) == "hidden":
                mounts += ["--symlink", target, link]
        mounts += [word for path in sealed if access_in(layers, path) == "hidden" for word in ("--remount-ro", path)]
        network = ["--share-net"] if policy.net else []
        return Enforcement([program, *_ISOLATION, *network, *mounts, "--"], {})


def _scaffolds(tmp: Path, layers: list[tuple[str, Access]]) -> set[str]:
    """Mount points below /tmp get a tmpfs to stand in, so that none is reached through a link that code left there."""
    tops = {Path(path).parts[2] for path, _ in layers if path != "/tmp" and inside(path, "/tmp")}
    for top in tops:
        if (tmp / top).is_symlink():
            (tmp / top).unlink()
    return {f"/tmp/{top}" for top in tops if os.path.isdir(f"/tmp/{top}")}


def _mounts(layers: list[tuple[str, Access]]) -> list[tuple[str, Access]]:
    """Adds the folders that must stay in place: a mount point cannot be renamed."""
    mounts: dict[str, Access] = dict.fromkeys(folders_to_pin(layers), "write")
    mounts.update(layers)
    return sorted(mounts.items(), key=lambda mount: len(mount[0]))


def _shared_memory(program: str, policy: Policy) -> list[str]:
    """Where the size of a tmpfs cannot be limited, /dev/shm is on disk, so that it cannot fill the memory."""
    if _can_limit_tmpfs(program):
        return ["--size", str(limits.FILE_BYTES), "--tmpfs", "/dev/shm"]
    return ["--bind", str(policy.tmp), "/dev/shm"]


@cache
def _can_limit_tmpfs(program: str) -> bool:
    """bubblewrap has `--size` from version 0.7, and Ubuntu 22.04 has 0.6."""
    return b"--size" in subprocess.run([program, "--help"], input=b"", capture_output=True, check=False).stdout
