"""Linux namespaces: code sees a file system of just what it may use, and no other process."""

import os
import shutil
from pathlib import Path

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.paths import inside
from skill_mcp_server.runtime.sandbox.policy import Access, Enforcement, Policy, access_in
from skill_mcp_server.runtime.system import search_path, system_links

_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--as-pid-1", "--new-session", "--die-with-parent")


class Bubblewrap:
    name = "bubblewrap"
    gaps = "With the network granted, code also reaches this machine's own ports and abstract sockets."

    def enforce(self, policy: Policy) -> Enforcement:
        program = shutil.which("bwrap", path=search_path())
        if program is None:
            raise Error("it is not installed (the package is called bubblewrap)")
        layers = policy.layers()
        mounts = ["--proc", "/proc", "--dev", "/dev", "--size", str(limits.FILE_BYTES), "--tmpfs", "/dev/shm"]
        # Memory limits do not count a tmpfs, so all but /dev/shm end up read-only.
        sealed = ["/dev", "/"]
        if access_in(layers, "/tmp") == "hidden":
            mounts += ["--bind", str(policy.tmp), "/tmp"]
            for scaffold in _scaffolds(policy.tmp, layers):
                mounts += ["--tmpfs", scaffold]
                sealed.append(scaffold)
        for path, access in _pinned(layers):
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


def _pinned(layers: list[tuple[str, Access]]) -> list[tuple[str, Access]]:
    """Adds the writable folders above each carve-out: a mount point cannot be renamed to get it out of the way."""
    mounts = dict(layers)
    for path, access in layers:
        folder = os.path.dirname(path)
        while access != "write" and folder not in mounts and access_in(layers, folder) == "write":
            mounts[folder] = "write"
            folder = os.path.dirname(folder)
    return sorted(mounts.items(), key=lambda mount: len(mount[0]))
