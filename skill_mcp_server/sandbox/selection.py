"""Chooses a sandbox, and trusts none that has not proved itself on this machine."""

import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.core.errors import Error, reason
from skill_mcp_server.core.full_disk import tells_of_full_disk
from skill_mcp_server.core.machine import BASE_PYTHON
from skill_mcp_server.core.paths import real
from skill_mcp_server.core.text import shorten
from skill_mcp_server.sandbox.bubblewrap import Bubblewrap
from skill_mcp_server.sandbox.landlock import Landlock
from skill_mcp_server.sandbox.launch import Command, Launch
from skill_mcp_server.sandbox.policy import Policy, Sandbox, Unconfined
from skill_mcp_server.sandbox.seatbelt import Seatbelt
from skill_mcp_server.sandbox.system import system_paths

BACKENDS: dict[str, Sandbox] = {Bubblewrap.name: Bubblewrap(), Landlock.name: Landlock(), Seatbelt.name: Seatbelt()}
_NAMES_BY_PLATFORM = {"linux": ("bubblewrap", "landlock"), "darwin": ("seatbelt",)}
NATIVE = _NAMES_BY_PLATFORM.get(sys.platform, ())
"""The names of the sandboxes that this system may have, the best first."""

_PROBE_SECONDS = 20
_MOST_CAUSE_CHARS = 200
_KILLED_BY_SIGNAL = 128  # A shell's convention, which the launcher follows: the signal's number is added to this.
_PROBE = """
import _socket, sys
secret, port = sys.argv[1:]
open("written", "w").close()
for name, attempt in (
    ("read a file outside it", lambda: open(secret)),
    ("connect to a port", lambda: _socket.socket().connect(("127.0.0.1", int(port)))),
):
    try:
        attempt()
    except OSError:
        continue
    sys.exit("code in it could " + name)
"""


class Choice(NamedTuple):
    """Holds the sandbox that was chosen, if any works."""

    sandbox: Sandbox | None
    failures: dict[str, str]
    """Why each sandbox that was tried and passed over does not work, by its name."""

    @property
    def is_for_a_full_disk(self) -> bool:
        return any(map(tells_of_full_disk, self.failures.values()))

    def why_none(self) -> str:
        """Returns the end of a sentence that says why there is no sandbox."""
        causes = "this system has none"
        if self.failures:
            causes = "; ".join(f"{name}: {cause}" for name, cause in self.failures.items())
        if self.is_for_a_full_disk:
            return f"the disk is full, so no sandbox can be set up ({causes}). Free some space, and then try again."
        return (
            f"no sandbox works here ({causes}). Without one, code runs with all of the user's own rights. They can "
            "allow that for one skill that they trust, or for all by starting the server with --sandbox none."
        )


def choose(setting: str) -> Choice:
    """Returns the first sandbox that works, of those that `--sandbox` allows."""
    if setting == "none":
        return Choice(sandbox=Unconfined(), failures={})
    candidates = NATIVE if setting == "auto" else (setting,)
    failures: dict[str, str] = {}
    for name in candidates:
        failure: str | None
        if sys.platform == "win32":
            failure = "it does not exist on Windows"
        else:
            failure = probe(BACKENDS[name])
        if failure is None:
            return Choice(sandbox=BACKENDS[name], failures=failures)
        failures[name] = failure
    return Choice(sandbox=None, failures=failures)


def probe(sandbox: Sandbox) -> str | None:
    """Returns why `sandbox` cannot be trusted, or None if it can."""
    try:
        with tempfile.TemporaryDirectory() as scratch, socket.create_server(("127.0.0.1", 0)) as listener:
            _host, port = listener.getsockname()
            return _run_probe(sandbox, scratch=real(scratch), port=port)
    except OSError as error:
        return reason(error)
    except subprocess.TimeoutExpired:
        return f"it did not answer in {_PROBE_SECONDS} s"
    except Error as error:
        return str(error)


def _run_probe(sandbox: Sandbox, *, scratch: Path, port: int) -> str | None:
    """Runs code that must write to its folder, and fail to read a file and to connect. Returns what went wrong."""
    folder = scratch / "work"
    folder.mkdir()
    secret = scratch / "secret"
    secret.touch()
    command = Command(
        argv=[BASE_PYTHON, "-I", "-S", "-c", _PROBE, str(secret), str(port)],
        env={},
        cwd=folder,
        policy=Policy(tmp=folder, read=system_paths()),
    )
    with Launch(sandbox, command) as launch:
        done = subprocess.run(
            launch.argv, input=b"", capture_output=True, timeout=_PROBE_SECONDS, check=False, **launch.options
        )
    if done.returncode == 0 and (folder / "written").exists():
        return None
    return _cause(exit_code=done.returncode, stderr=done.stderr.decode(errors="replace"))


def _cause(*, exit_code: int, stderr: str) -> str:
    """Puts a failed probe's output into a few words."""
    lines = [line for line in stderr.splitlines() if line.strip()]
    for line in lines:
        if line.startswith("Fatal Python error"):
            _, _, message = line.rpartition(": ")
            return f"Python could not start in it: {shorten(message, _MOST_CAUSE_CHARS)}"
    if any(line.startswith("Traceback") for line in lines):
        last_line = lines[-1]
        _exception, _, message = last_line.partition(": ")
        return f"Python failed in it: {shorten(message or last_line, _MOST_CAUSE_CHARS)}"
    if lines:
        return shorten(" ".join(lines), _MOST_CAUSE_CHARS).rstrip(".")

    signal_number = exit_code - _KILLED_BY_SIGNAL
    if signal_number in signal.valid_signals():
        return f"Python was killed in it: {signal.strsignal(signal_number)}"
    return "code in it could not write"
