"""Chooses a sandbox, and trusts none that has not proved itself on this machine."""

import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.core.errors import Error, reason
from skill_mcp_server.core.paths import real
from skill_mcp_server.core.text import shorten
from skill_mcp_server.runtime.launch import Command, Launch
from skill_mcp_server.runtime.sandbox.bubblewrap import Bubblewrap
from skill_mcp_server.runtime.sandbox.landlock import Landlock
from skill_mcp_server.runtime.sandbox.policy import Policy, Sandbox, Unconfined
from skill_mcp_server.runtime.sandbox.seatbelt import Seatbelt
from skill_mcp_server.runtime.system import BASE_PYTHON, system_paths

BACKENDS: dict[str, Sandbox] = {each.name: each for each in (Bubblewrap(), Landlock(), Seatbelt())}
NATIVE = {"linux": ("bubblewrap", "landlock"), "darwin": ("seatbelt",)}.get(sys.platform, ())

_PROBE_SECONDS = 20
_PROBE = """
import _socket, sys
open("written", "w").close()
for name, attempt in (
    ("read a file outside it", lambda: open(sys.argv[1])),
    ("connect to a port", lambda: _socket.socket().connect(("127.0.0.1", int(sys.argv[2])))),
):
    try:
        attempt()
    except OSError:
        continue
    sys.exit("code in it could " + name)
"""


class Choice(NamedTuple):
    sandbox: Sandbox | None
    failures: dict[str, str]

    def require(self) -> Sandbox:
        if self.sandbox is None:
            causes = "; ".join(f"{name}: {cause}" for name, cause in self.failures.items()) or "this system has none"
            raise Error(
                f"Nothing was run, because no sandbox works here ({causes}). If the user trusts these skills, they can "
                "start the server with --sandbox none, which runs code with all of their own rights."
            )
        return self.sandbox


def choose(setting: str) -> Choice:
    if setting == "none":
        return Choice(Unconfined(), {})
    failures: dict[str, str] = {}
    for name in NATIVE if setting == "auto" else (setting,):
        failure = probe(BACKENDS[name]) if name in NATIVE else "it does not exist on this system"
        if failure is None:
            return Choice(BACKENDS[name], failures)
        failures[name] = failure
    return Choice(None, failures)


def probe(sandbox: Sandbox) -> str | None:
    """Why `sandbox` cannot be trusted, or None. Code in it must write its folder, and fail to read and to connect."""
    try:
        with tempfile.TemporaryDirectory() as scratch, socket.create_server(("127.0.0.1", 0)) as listener:
            folder, secret = real(scratch) / "work", real(scratch) / "secret"
            folder.mkdir()
            secret.touch()
            argv = [BASE_PYTHON, "-I", "-S", "-c", _PROBE, str(secret), str(listener.getsockname()[1])]
            policy = Policy(tmp=folder, read=system_paths())
            with Launch(sandbox, Command(argv, {}, Path(folder), policy)) as launch:
                done = subprocess.run(
                    launch.argv, input=b"", capture_output=True, timeout=_PROBE_SECONDS, check=False, **launch.options
                )
            if done.returncode or not (folder / "written").exists():
                return shorten(done.stderr.decode(errors="replace"), 200).rstrip(".") or "code in it could not write"
    except OSError as error:
        return reason(error)
    except subprocess.TimeoutExpired:
        return f"it did not answer in {_PROBE_SECONDS} s"
    except Error as error:
        return str(error)
    return None
