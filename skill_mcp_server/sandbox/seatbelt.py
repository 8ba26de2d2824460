"""Confines code with macOS's sandbox, through `sandbox-exec`.

Of two rules for one operation the later wins, but a rule that names an operation beats any wildcard such as
`file-read*`. So the rules that open a folder and those that close one name the very same operations.
"""

import os
from pathlib import Path

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.machine import search_path
from skill_mcp_server.core.programs import find_program
from skill_mcp_server.sandbox.inside import shared_tmp
from skill_mcp_server.sandbox.policy import Access, Enforcement, Policy, access_in
from skill_mcp_server.sandbox.system import INSIDE

SHARED_TMP = "/private/tmp"

_BASE = Path(__file__).with_name("seatbelt.sb")
_READ = "file-read-data file-read-xattr"
_RULES: dict[Access, str] = {
    "write": f"(allow {_READ} file-write* {{0}})",
    "read": f"(allow {_READ} {{0}}) (deny file-write* {{0}})",
    "hidden": f"(deny {_READ} file-write* {{0}})",
}
_NETWORK = """
(allow system-socket)
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip "*:*"))
(allow sysctl-read (sysctl-name-prefix "net.routetable."))
(allow mach-lookup
  (global-name "com.apple.trustd.agent")
  (global-name "com.apple.ocspd")
  (global-name "com.apple.networkd")
  (global-name "com.apple.dnssd.service")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration"))
"""
# Even without a window, LibreOffice or a browser registers as an application, and aborts if it cannot. Opening
# another application is an operation of its own, which stays denied.
_APPLICATION = """
(allow mach-lookup
  (global-name "com.apple.coreservices.launchservicesd")
  (global-name "com.apple.CoreServices.coreservicesd")
  (global-name "com.apple.lsd.mapdb")
  (global-name "com.apple.windowserver.active"))
"""
# A browser's processes find each other by a name that ends in the first one's id.
_BROWSER = """
(allow mach-register mach-lookup
  (global-name-prefix "com.google.Chrome.MachPortRendezvousServer.")
  (global-name-prefix "com.microsoft.edgemac.MachPortRendezvousServer.")
  (global-name-prefix "org.chromium.Chromium.MachPortRendezvousServer."))
"""
# Each entry costs a rule, and macOS refuses a profile that is too large.
_MOST_ENTRIES_IN_TMP = 300


class Seatbelt:
    """Confines the command, but not its launcher, which has to be able to end it."""

    name = "seatbelt"
    has_own_network = False
    launcher_listens = False
    gaps = (
        "Code can see which files exist, can make files in /tmp, and can use those that other programs put there "
        "while it runs. A process that starts a session of its own can outlive its run."
    )
    programs: tuple[Path, ...] = (INSIDE / "macos",)

    def enforce(self, policy: Policy) -> Enforcement:
        program = find_program("sandbox-exec", f"/usr/bin{os.pathsep}{search_path()}")
        if program is None:
            raise Error("it exists only on macOS")
        profile = _Profile()
        if policy.net:
            profile.rules.append(_NETWORK)
        elif policy.proxy:
            for port in filter(None, (policy.proxy.port, *policy.proxy.server_ports, policy.listens_on)):
                profile.rules.append(f'(allow network-outbound (remote ip "localhost:{port}"))')
            if policy.listens_on:
                profile.rules.append(f'(allow network-bind network-inbound (local ip "localhost:{policy.listens_on}"))')
        if policy.browser or find_program("soffice", search_path()):
            profile.rules.append(_APPLICATION)
        if policy.browser:
            profile.rules.append(_BROWSER)

        layers = policy.layers()
        launcher: dict[str, object] = {}
        if not policy.multi_tenant and access_in(layers, SHARED_TMP) == "hidden":
            launcher = _open_shared_tmp(profile, record=policy.tmp.parent / "made-in-tmp")
        for path, access in layers.items():
            profile.add(_RULES[access], "subpath", path)
        for absent in policy.absent:
            profile.add("(deny file-write* {0})", "subpath", str(absent))
        # A folder that was moved would take what is protected in it out from under its rule.
        for folder in policy.folders_to_pin(layers):
            profile.add("(deny file-write-unlink {0})", "literal", folder)
        profile.add("(allow network-bind network-inbound network-outbound {0})", "subpath", str(policy.tmp))

        wrapper = [program, "-p", "\n".join(profile.rules), *profile.parameters, "--"]
        return Enforcement([], launcher | {"wrapper": [os.fsencode(word) for word in wrapper]})


class _Profile:
    """Collects rules. Their paths become parameters, so that no path is ever read as part of the profile."""

    def __init__(self) -> None:
        self.rules = [_BASE.read_text(encoding="utf-8")]
        self.parameters: list[str] = []

    def add(self, rule: str, match: str, path: str) -> None:
        name = f"PATH{len(self.parameters)}"
        self.rules.append(rule.format(f'({match} (param "{name}"))'))
        self.parameters.append(f"-D{name}={path}")


def _open_shared_tmp(profile: _Profile, *, record: Path) -> dict[str, object]:
    """Opens /tmp, which scripts and LibreOffice name outright, less what others keep there.

    Returns what the launcher needs in order to record the entries that the run adds.
    """
    try:
        others = shared_tmp.entries_of_others(SHARED_TMP, str(record))
    except OSError:
        return {}
    if len(others) > _MOST_ENTRIES_IN_TMP:
        return {}
    profile.add(_RULES["write"], "subpath", SHARED_TMP)
    # Code may listen there, but not connect: the user's own LibreOffice would carry out its commands.
    profile.add("(allow network-bind network-inbound {0})", "subpath", SHARED_TMP)
    # A program that is started anywhere below /tmp would obey a .git or a node_modules at its top.
    for start in (".", "node_modules"):
        profile.add("(deny file-write* {0})", "prefix", f"{SHARED_TMP}/{start}")
    for name in others:
        profile.add(_RULES["hidden"], "subpath", f"{SHARED_TMP}/{name}")
    return {"shared_tmp": (SHARED_TMP, str(record), others)}
