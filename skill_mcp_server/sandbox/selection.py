"""Chooses a sandbox, and trusts none that has not proved itself on this machine."""

import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.core.errors import Error, reason
from skill_mcp_server.core.machine import BASE_PYTHON
from skill_mcp_server.core.paths import real
from skill_mcp_server.core.text import shorten
from skill_mcp_server.sandbox.bubblewrap import Bubblewrap
from skill_mcp_server.sandbox.landlock import Landlock
from skill_mcp_server.sandbox.launch import Command, Launch
from skill_mcp_server.sandbox.policy import Policy, Sandbox, Unconfined
from skill_mcp_server.sandbox.seatbelt import Seatbelt
from skill_mcp_server.sandbox.system import system_paths

BACKENDS: dict[str, Sandbox] = {each.name: each for each in (Bubblewrap(), Landlock(), Seatbelt())}
NATIVE = {"linux": ("bubblewrap", "landlock"), "darwin": ("seatbelt",)}.get(sys.platform, ())

_PROBE_SECONDS = 20
_KILLED_BY_SIGNAL = 128  # A shell's convention, which the launcher follows: the signal's number is added to this.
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
            raise Error(f"Nothing was run, because {self.why_none()}")
        return self.sandbox

    def why_none(self) -> str:
        causes = "; ".join(f"{name}: {cause}" for name, cause in self.failures.items()) or "this system has none"
        return (
            f"no sandbox works here ({causes}). If the user trusts these skills, they can start the server with "
            "--sandbox none, which runs code with all of their own rights. On Windows, the extension for Claude "
            "Desktop has a switch for that in its settings."
        )


def choose(setting: str) -> Choice:
    if setting == "none":
        return Choice(Unconfined(), {})
    failures: dict[str, str] = {}
    for name in NATIVE if setting == "auto" else (setting,):
        failure = "it does not exist on Windows" if sys.platform == "win32" else probe(BACKENDS[name])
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
                return _cause(done.returncode, done.stderr.decode(errors="replace"))
    except OSError as error:
        return reason(error)
    except subprocess.TimeoutExpired:
        return f"it did not answer in {_PROBE_SECONDS} s"
    except Error as error:
        return str(error)
    return None


def _cause(exit_code: int, errors: str) -> str:
    """Puts a failed probe's output into a few words."""
    lines = [line for line in errors.splitlines() if line.strip()]
    if fatal := next((line for line in lines if line.startswith("Fatal Python error")), None):
        return f"Python could not start in it: {shorten(fatal.rpartition(': ')[2], 200)}"
    if any(line.startswith("Traceback") for line in lines):
        return f"Python failed in it: {shorten(lines[-1].partition(': ')[2] or lines[-1], 200)}"
    if lines:
        return shorten(" ".join(lines), 200).rstrip(".")
    if exit_code - _KILLED_BY_SIGNAL in signal.valid_signals():
        return f"Python was killed in it: {signal.strsignal(exit_code - _KILLED_BY_SIGNAL)}"
    return "code in it could not write"
