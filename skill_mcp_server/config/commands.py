"""Writes the commands that a message tells the user to run, so that they work when pasted."""

import os
import re
import shlex
import sys

from skill_mcp_server.config.settings import APP_NAME, OPTIONS, Settings, flag_of
from skill_mcp_server.core.programs import find_program


def own_command() -> list[str]:
    """Returns the words that start this very installation from any folder, with any PATH."""
    script = find_program(APP_NAME, os.path.dirname(sys.executable))
    return [script] if script else [sys.executable, "-m", "skill_mcp_server"]


def shell_line(words: list[str]) -> str:
    """Returns `words` as they are typed in a POSIX shell or, on Windows, in PowerShell."""
    if sys.platform != "win32":
        return shlex.join(words)
    line = " ".join(map(_for_powershell, words))
    # PowerShell prints a quoted first word, unless it is told to run it.
    return f"& {line}" if line.startswith("'") else line


def _for_powershell(word: str) -> str:
    if re.fullmatch(r"[\w./:\\=+-]+", word):
        return word
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'"  # It takes curly quotes for straight ones.


def one_after_another(commands: list[str]) -> str:
    separator = "; " if sys.platform == "win32" else " && "  # Windows' own PowerShell has no &&.
    return separator.join(commands)


def flags_of(settings: Settings, *, beyond: Settings) -> list[str]:
    """Returns the flags that turn `beyond` into `settings`, less its sources."""
    words = []
    for name, option in OPTIONS.items():
        value = getattr(settings, name)
        if name == "skills" or value == getattr(beyond, name) or value is False:
            continue
        if option.is_switch:
            words.append(flag_of(name))
            continue
        for item in value if option.many else [value]:
            words += [flag_of(name), "all" if item is None else str(item)]  # Only --max-tools all gives None.
    return words
