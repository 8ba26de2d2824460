"""Landlock and seccomp, set by the launcher itself. They work where namespaces are forbidden, as in a container."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from skill_mcp_server.core.machine import search_path
from skill_mcp_server.core.paths import inside
from skill_mcp_server.core.programs import find_program
from skill_mcp_server.sandbox.policy import Enforcement, Policy

_ALWAYS = (
    *((f"/dev/{name}", "write") for name in ("null", "zero", "full")),
    *((f"/dev/{name}", "read") for name in ("random", "urandom")),
    ("/dev/shm", "shared-memory"),
)


class Landlock:
    name = "landlock"
    gaps = (
        "It cannot make part of a writable folder read-only: inside one, code can change sources, a host's MCP config "
        "and git's hooks. Code can also see which files and processes exist, and change the permissions of your files."
    )
    programs: tuple[Path, ...] = ()

    def enforce(self, policy: Policy) -> Enforcement:
        layers = policy.layers()
        hidden = [path for path, access in layers if access == "hidden"]
        rules = [rule for path, access in layers if access != "hidden" for rule in _around(path, access, hidden)]
        rules += [(path, "read") for path in (_own_and_system_status() if policy.multi_tenant else ["/proc"])]
        office = find_program("soffice", search_path()) is not None
        rules += [*_ALWAYS, ("/tmp", "make-sockets")] if office else _ALWAYS
        encoded = [(os.fsencode(path), access) for path, access in rules]
        return Enforcement([], {"landlock": encoded, "net": policy.net, "office_sockets": office})


def _own_and_system_status() -> list[str]:
    """Another caller's command line holds their arguments. The dot makes `self` the folder, not the link."""
    return ["/proc/self/.", *(f"/proc/{name}" for name in os.listdir("/proc") if not name.isdigit())]


def _around(path: str, access: str, hidden: list[str]) -> Iterator[tuple[str, str]]:
    """Landlock can only allow, so a hidden file is left out by allowing everything beside it."""
    within = [each for each in hidden if inside(each, path)]
    if not within:
        yield path, access
    elif path not in within:
        yield path, "list"
        with suppress(OSError):
            for name in os.listdir(path):
                if not os.path.islink(entry := os.path.join(path, name)):
                    yield from _around(entry, access, within)
