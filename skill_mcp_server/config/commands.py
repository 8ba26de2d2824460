"""Commands that a message tells the user to run, written so that they work when pasted."""

import os
import re
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

from skill_mcp_server.config.settings import APP_NAME, OPTIONS, Settings, default_config, flag_of
from skill_mcp_server.core.programs import find_program
from skill_mcp_server.core.skill import Skill


def own_command() -> list[str]:
    """How to start this very installation from any folder, with any PATH."""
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


def grant_command(settings: Settings, skill: Skill, *rights: str | Path) -> str:
    words = [*own_command(), "grant", skill.id, *map(str, rights), "--skills", str(skill.source)]
    if settings.config != default_config():
        words += ["--config", str(settings.config)]
    return shell_line(words)


def grant_commands(settings: Settings, skills: Iterable[Skill], *rights: str | Path) -> str:
    """A nested call needs the right in every skill that led to it."""
    separator = "; " if sys.platform == "win32" else " && "  # Windows' own PowerShell has no &&.
    return separator.join(dict.fromkeys(grant_command(settings, skill, *rights) for skill in skills))


def flags_of(settings: Settings, *, beyond: Settings) -> list[str]:
    """The flags that turn `beyond` into `settings`, less its sources."""
    words = []
    for name, option in OPTIONS.items():
        value = getattr(settings, name)
        if name != "skills" and value != getattr(beyond, name) and value is not False:
            for item in value if option.many else [value]:
                words += [flag_of(name), "all" if item is None else str(item)] if option.metavar else [flag_of(name)]
    return words
