"""Turns a command and its policy into the process to start."""

import marshal
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from skill_mcp_server.core import limits
from skill_mcp_server.core.machine import BASE_PYTHON
from skill_mcp_server.sandbox.policy import Policy, Sandbox
from skill_mcp_server.sandbox.system import INSIDE

# Isolated from the environment and from site-packages, Python starts fast and runs only the launcher.
_BARE_PYTHON = (BASE_PYTHON, "-I", "-S")
_LAUNCHER = "windows_launcher" if sys.platform == "win32" else "launcher"
_START_LAUNCHER = f"import sys; sys.path.append({str(INSIDE.parent)!r}); from inside.{_LAUNCHER} import main; main()"


class Command(NamedTuple):
    """Says what to run, and what it may touch."""

    argv: list[str]
    env: dict[str, str]
    cwd: Path
    policy: Policy
    waits_for_all: bool = False
    """The run lasts until all that it started has exited, as a server that puts itself in the background needs."""


class Launch:
    """Prepares one command's process, which the caller starts as `argv` with `options`.

    Closing this ends the process and everything that it started.
    """

    argv: list[str]
    options: dict[str, Any]
    """Keyword arguments for `subprocess.Popen`."""

    def __init__(self, sandbox: Sandbox, command: Command) -> None:
        self._resources = ExitStack()
        self._lifeline: int | None = None
        """The server's end of the pipe that the launcher watches."""
        if sys.platform == "win32":
            self.argv = _windows_argv(command)
            self.options = {"env": command.env, "cwd": command.cwd, "creationflags": subprocess.CREATE_NO_WINDOW}
            return

        enforcement = sandbox.enforce(command.policy)
        spec_descriptor = self._write_spec(_spec_of(command) | enforcement.launcher)
        lifeline_descriptor = self._open_lifeline()
        launcher = [*_BARE_PYTHON, "-c", _START_LAUNCHER, str(spec_descriptor), str(lifeline_descriptor)]
        self.argv = enforcement.wrapper + launcher
        descriptors = [spec_descriptor, lifeline_descriptor]
        if "channel" in enforcement.launcher:
            descriptors.append(enforcement.launcher["channel"])
        self.options = {
            "env": {"LC_ALL": "C.UTF-8"},
            "cwd": "/",
            "pass_fds": descriptors,
            "start_new_session": True,
        }

    def pause(self, paused: bool) -> None:
        """Stops the process tree, or lets it go on. On Windows this does nothing."""
        if sys.platform != "win32" and self._lifeline is not None:
            number = signal.SIGSTOP if paused else signal.SIGCONT
            with suppress(BlockingIOError):
                os.write(self._lifeline, bytes([number]))

    def close(self) -> None:
        self._lifeline = None
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _write_spec(self, spec: dict[str, Any]) -> int:
        """Returns the descriptor of a file from which the launcher can read `spec`."""
        # In a file with no name, secrets stay off the command line and out of the launcher's own environment.
        file = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        file.write(marshal.dumps(spec))
        file.seek(0)
        return file.fileno()

    def _open_lifeline(self) -> int:
        """Opens the pipe, and returns the launcher's end."""
        launcher_end, server_end = os.pipe()
        self._resources.callback(os.close, launcher_end)
        self._resources.callback(os.close, server_end)
        if sys.platform != "win32":
            os.set_blocking(server_end, False)
        self._lifeline = server_end
        return launcher_end


def _spec_of(command: Command) -> dict[str, Any]:
    return {
        "argv": [os.fsencode(word) for word in command.argv],
        "env": {os.fsencode(name): os.fsencode(value) for name, value in command.env.items()},
        "cwd": os.fsencode(command.cwd),
        "waits_for_all": command.waits_for_all,
        "file_bytes": limits.FILE_BYTES,
        "process_bytes": limits.PROCESS_BYTES,
        "processes": limits.PROCESSES,
    }


def _windows_argv(command: Command) -> list[str]:
    numbers = (os.getpid(), limits.PROCESS_BYTES, limits.PROCESSES, int(command.waits_for_all))
    return [*_BARE_PYTHON, "-c", _START_LAUNCHER, *map(str, numbers), *command.argv]
