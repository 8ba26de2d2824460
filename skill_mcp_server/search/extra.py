"""Checks that a package of the optional `semantic` extra works, before the server imports it."""

import subprocess
import sys

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.text import shorten

IMPORT_SECONDS = 60
_MOST_CAUSE_CHARS = 150
_ADVICE = 'To install the `semantic` extra, run this in the clone: uv tool install --reinstall ".[semantic]"'


def require_package(name: str) -> None:
    """Raises an error that names the package and the cause, if it cannot be imported."""
    if name in sys.modules:
        return
    # These packages hold native code. A broken one can crash or hang whatever imports it, so a child tries first.
    command = [sys.executable, "-P", "-c", f"import {name}"]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=IMPORT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise Error(f"{name} was not imported within {IMPORT_SECONDS} seconds. {_ADVICE}") from None
    if done.returncode != 0:
        last_line = done.stderr.strip().rpartition("\n")[2]
        cause = shorten(last_line, _MOST_CAUSE_CHARS) or f"exit code {done.returncode}"
        raise Error(f"{name} cannot be imported ({cause}). {_ADVICE}")
