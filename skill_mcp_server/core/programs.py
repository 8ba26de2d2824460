"""Finds programs on a PATH, and nowhere else."""

import os
import sys
from pathlib import Path

_WINDOWS_SUFFIXES = (".exe", ".com", ".cmd", ".bat")


def find_program(name: str, path: str | None = None) -> str | None:
    """Returns the full path of the program `name`. Without a `path`, it searches the server's own.

    Unlike `shutil.which` on Windows, it never looks in the working folder, where a project could put a `git.bat`.
    """
    folders = os.get_exec_path() if path is None else path.split(os.pathsep)
    for folder in folders:
        if not os.path.isabs(folder):
            continue
        for file_name in _file_names(name):
            program = os.path.join(folder, file_name)
            if os.path.isfile(program) and os.access(program, os.X_OK) and not _leads_to_wsl(program):
                return program
    return None


def is_batch_file(program: str) -> bool:
    """Says whether Windows would run `program` through cmd.exe, which takes `&` in an argument for a command."""
    return sys.platform == "win32" and program.lower().endswith((".cmd", ".bat"))


def _file_names(name: str) -> list[str]:
    if sys.platform == "win32" and not name.lower().endswith(_WINDOWS_SUFFIXES):
        return [name + suffix for suffix in _WINDOWS_SUFFIXES]
    return [name]


def _leads_to_wsl(program: str) -> bool:
    """Windows' own `bash.exe` starts another system, which has neither the skill's paths nor its packages."""
    path = Path(program.lower())
    return sys.platform == "win32" and path.stem == "bash" and path.parent.name in ("system32", "windowsapps")
