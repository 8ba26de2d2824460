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

_START_LAUNCHER = f"import sys; sys.path.append({str(INSIDE.parent)!r}); from inside.launcher import main; main()"


class Command(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    cwd: Path
    policy: Policy


class Launch:
    """Start `argv` with `options`. Closing this ends the process and everything that it started."""

    def __init__(self, sandbox: Sandbox, command: Command) -> None:
        self._open = ExitStack()
        self._lifeline: int | None = None
        self.argv: list[str]
        self.options: dict[str, Any]
        if sys.platform == "win32":
            numbers = (os.getpid(), limits.PROCESS_BYTES, limits.PROCESSES)
            launcher = [BASE_PYTHON, "-I", "-S", str(INSIDE / "windows_launcher.py"), *map(str, numbers)]
            self.argv = [*launcher, *command.argv]
            self.options = {"env": command.env, "cwd": command.cwd, "creationflags": subprocess.CREATE_NO_WINDOW}
            return
        enforcement = sandbox.enforce(command.policy)
        spec = {
            "argv": [os.fsencode(word) for word in command.argv],
            "env": {os.fsencode(name): os.fsencode(value) for name, value in command.env.items()},
            "cwd": os.fsencode(command.cwd),
            "file_bytes": limits.FILE_BYTES,
            "process_bytes": limits.PROCESS_BYTES,
            "processes": limits.PROCESSES,
        }
        # In a file with no name, secrets stay off the command line and out of the launcher's own environment.
        file = self._open.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        file.write(marshal.dumps(spec | enforcement.launcher))
        file.seek(0)
        theirs, ours = os.pipe()
        os.set_blocking(ours, False)
        self._lifeline = ours
        self._open.callback(os.close, theirs)
        self._open.callback(os.close, ours)
        descriptors = (file.fileno(), theirs)
        self.argv = [*enforcement.wrapper, BASE_PYTHON, "-I", "-S", "-c", _START_LAUNCHER, *map(str, descriptors)]
        self.options = {"env": {"LC_ALL": "C.UTF-8"}, "cwd": "/", "pass_fds": descriptors, "start_new_session": True}

    def pause(self, paused: bool) -> None:
        if sys.platform != "win32" and self._lifeline is not None:
            with suppress(BlockingIOError):
                os.write(self._lifeline, bytes([signal.SIGSTOP if paused else signal.SIGCONT]))

    def close(self) -> None:
        self._lifeline = None
        self._open.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
