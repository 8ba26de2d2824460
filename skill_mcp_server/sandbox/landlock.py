"""Confines code with Landlock and seccomp, which work where namespaces are forbidden, as in a container."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.core.machine import search_path
from skill_mcp_server.core.paths import inside
from skill_mcp_server.core.programs import find_program
from skill_mcp_server.sandbox.policy import Enforcement, Policy


class _Rule(NamedTuple):
    path: str
    access: str
    """The name of a set of rights in `inside/kernel.py`."""


_DEVICE_RULES = (
    _Rule("/dev/null", "write"),
    _Rule("/dev/zero", "write"),
    _Rule("/dev/full", "write"),
    _Rule("/dev/random", "read"),
    _Rule("/dev/urandom", "read"),
    _Rule("/dev/shm", "shared-memory"),
)
# Code can see that a container's limits exist, and libraries such as joblib then fail if they cannot read them.
_CONTAINER_LIMITS = """
    cpu.max  cpu/cpu.cfs_quota_us  cpu/cpu.cfs_period_us  memory.max  memory.high  memory/memory.limit_in_bytes
""".split()


class Landlock:
    """Turns a policy into the rules that the launcher itself gives to the kernel."""

    name = "landlock"
    has_own_network = False
    launcher_listens = True
    gaps = (
        "It cannot make part of a writable folder read-only: inside one, code can change sources, a host's MCP config "
        "and git's hooks, and read its skill's .env. Code can also see which files and processes exist, and change the "
        "permissions of your files."
    )
    programs: tuple[Path, ...] = ()

    def enforce(self, policy: Policy) -> Enforcement:
        layers = _without_secrets_in_writable_folders(policy).layers()
        hidden = [path for path, access in layers.items() if access == "hidden"]
        rules: list[_Rule] = []
        for path, access in layers.items():
            if access != "hidden":
                rules += _allow_all_but_hidden(path, access, hidden=hidden)
        rules += _proc_rules(multi_tenant=policy.multi_tenant)
        rules += _DEVICE_RULES
        rules += [_Rule(f"/sys/fs/cgroup/{name}", "read") for name in _CONTAINER_LIMITS]

        has_libreoffice = find_program("soffice", search_path()) is not None
        if has_libreoffice:  # `inside/office.py` says why.
            rules.append(_Rule("/tmp", "make-sockets"))

        # They reach the launcher through `marshal`, which takes only plain tuples.
        encoded = [(os.fsencode(rule.path), rule.access) for rule in rules]
        launcher: dict[str, object] = {"landlock": encoded, "net": policy.net, "office_sockets": has_libreoffice}
        if policy.proxy:
            launcher |= policy.proxy.for_launcher()
        return Enforcement(wrapper=[], launcher=launcher)


def _without_secrets_in_writable_folders(policy: Policy) -> Policy:
    """Hiding a file closes each folder above it to new files, which would be a granted project's own root."""
    kept = [path for path in policy.secret_files if not any(inside(path, folder) for folder in policy.write)]
    return replace(policy, secret_files=tuple(kept))


def _proc_rules(*, multi_tenant: bool) -> list[_Rule]:
    if not multi_tenant:
        return [_Rule("/proc", "read")]
    # Other processes are left out, because another caller's command line holds their arguments.
    rules = [_Rule("/proc/self/.", "read")]  # The dot makes `self` the folder, not the link.
    for name in os.listdir("/proc"):
        if not name.isdigit():
            rules.append(_Rule(f"/proc/{name}", "read"))
    return rules


def _allow_all_but_hidden(path: str, access: str, *, hidden: list[str]) -> Iterator[_Rule]:
    """Yields the rules for `path`. Landlock can only allow, so a hidden file is left out by allowing all beside it."""
    hidden_inside = [hidden_path for hidden_path in hidden if inside(hidden_path, path)]
    if not hidden_inside:
        yield _Rule(path, access)
        return
    if path in hidden_inside:
        return
    yield _Rule(path, "list")
    with suppress(OSError):
        for name in os.listdir(path):
            entry = os.path.join(path, name)
            if not os.path.islink(entry):
                yield from _allow_all_but_hidden(entry, access, hidden=hidden_inside)
