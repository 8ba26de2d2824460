"""macOS's sandbox, through `sandbox-exec`."""

import os

from skill_mcp_server.core.errors import Error
from skill_mcp_server.runtime.sandbox.policy import Enforcement, Policy

_PROGRAM = "/usr/bin/sandbox-exec"
_BASE = """
(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata ipc-posix-sem ipc-posix-shm)
(allow signal process-info* (target same-sandbox))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write* (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.fonts"))
"""
_NETWORK = """
(allow system-socket)
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip "*:*"))
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd"))
"""
_RULES = {
    "write": "(allow file-read* file-write* {0})",
    "read": "(allow file-read* {0}) (deny file-write* {0})",
    "hidden": "(deny file-read-data file-write* {0})",
}


class Seatbelt:
    name = "seatbelt"
    gaps = "Code can see which files exist. A process that starts a session of its own can outlive its run."

    def enforce(self, policy: Policy) -> Enforcement:
        if not os.path.exists(_PROGRAM):
            raise Error("it exists only on macOS")
        # A later rule wins. Paths are passed as parameters, so that none is ever read as part of the profile.
        profile, parameters = [_BASE, _NETWORK if policy.net else ""], []
        for index, (path, access) in enumerate(policy.layers()):
            profile.append(_RULES[access].format(f'(subpath (param "PATH{index}"))'))
            parameters.append(f"-DPATH{index}={path}")
        return Enforcement([_PROGRAM, "-p", "\n".join(profile), *parameters, "--"], {})
