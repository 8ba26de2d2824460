"""Asks the server for a program, and starts one in place of the stub."""

import os
import signal
import sys
from typing import NoReturn

_NOT_FOUND = 127  # As in a shell.
_USUAL_PORT = "61080"


def fail(message: str, *, exit_code: int = _NOT_FOUND) -> NoReturn:
    sys.stderr.buffer.write(f"{message}\n".encode(errors="replace"))
    sys.exit(exit_code)


def without_options(arguments: list[str], *, with_a_value: tuple[str, ...]) -> list[str]:
    """Returns the arguments that are neither an option nor the value of one."""
    words = []
    previous = ""
    for argument in arguments:
        if not argument.startswith("-") and previous not in with_a_value:
            words.append(argument)
        previous = argument
    return words


def ask_server(path: str) -> str:
    """Returns the server's answer, or exits with its refusal."""
    # Most stubs only pass their arguments on, and are spared these 30 ms.
    from http.client import HTTPConnection, HTTPException  # noqa: PLC0415
    from urllib.parse import quote  # noqa: PLC0415

    connection = HTTPConnection("127.0.0.1", int(os.environ.get("SKILL_PROXY_PORT", _USUAL_PORT)))
    try:
        connection.request("GET", f"/-/{quote(path)}")
        response = connection.getresponse()
        text = os.fsdecode(response.read())
    except (OSError, HTTPException) as error:
        fail(f"{os.path.basename(path)} is not installed, and the server could not be asked for it: {error}")
    finally:
        connection.close()
    if response.status != 200:
        fail(text.strip())
    return text


def find(name: str, *, skipping: str) -> str | None:
    """Returns the first program of that name on the PATH that is in no folder directly below `skipping`."""
    if os.path.dirname(name):
        return name
    suffixes = (".exe", ".cmd", ".bat") if sys.platform == "win32" else ("",)
    for folder in os.get_exec_path():
        for suffix in suffixes:
            path = os.path.join(folder, name + suffix)
            if os.path.dirname(folder) != skipping and os.path.isfile(path) and os.access(path, os.X_OK):
                return path
    return None


def become_next(argv: list[str], *, skipping: str) -> NoReturn:
    """Starts the real program that a stub hides, which the server installs if the machine lacks it."""
    name, *arguments = argv
    become([find(name, skipping=skipping) or ask_server(f"programs/{name}"), *arguments])


def become(argv: list[str]) -> NoReturn:
    """Replaces this process with the program."""
    try:
        if sys.platform == "win32":  # There `exec` would not wait for the program.
            import subprocess  # noqa: PLC0415

            sys.exit(subprocess.run(argv, check=False).returncode)
        else:
            for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and that would be inherited.
                signal.signal(number, signal.SIG_DFL)
            os.execv(argv[0], argv)
    except OSError as error:
        fail(f"{argv[0]} could not be started: {error.strerror}")
