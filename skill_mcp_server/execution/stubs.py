"""Writes the small commands that stand in for installers and missing programs. `inside/stubs` does their work."""

import os
import shlex
import sys
from functools import cached_property
from pathlib import Path
from subprocess import list2cmdline

from uv import find_uv_bin

from skill_mcp_server.core.cache import new_folder
from skill_mcp_server.core.files import own_folder
from skill_mcp_server.core.machine import BASE_PYTHON, developer_tools, own_browser
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.paths import real
from skill_mcp_server.packages.program_table import BROWSER, BROWSER_NAMES, INSTALLERS, program_table
from skill_mcp_server.packages.programs import Programs
from skill_mcp_server.sandbox.system import INSIDE

_START = f"import sys; sys.path.append({str(INSIDE)!r}); from stubs.dispatch import main; main()"
_OTHER_NODE_INSTALLERS = ("pnpm", "yarn", "bun")
# Without Apple's developer tools, /usr/bin has only programs of these names that offer to download those.
_FROM_DEVELOPER_TOOLS = ("git", "make")


class Stubs:
    """Has a folder of wrappers for the front of the PATH, and one of fallbacks for its end."""

    def __init__(self, parent: Path, programs: Programs) -> None:
        self._parent = parent
        self._programs = programs

    @cached_property
    def uv(self) -> Path:
        return real(find_uv_bin())

    @cached_property
    def folder(self) -> Path:
        """Its name depends on all that it holds, so servers of different versions can share the parent."""
        return self._parent / digest(*(name + text for name, text in self._files(Path()).items()))

    @property
    def wrappers(self) -> Path:
        return self.folder / "wrappers"

    @property
    def fallbacks(self) -> Path:
        return self.folder / "fallbacks"

    @property
    def browser(self) -> Path:
        """Returns what a script has to start for a browser. Node on Windows starts no batch file."""
        if sys.platform == "win32" and (browser := own_browser()):
            return browser
        return self.wrappers / BROWSER

    @property
    def readable(self) -> list[Path]:
        """Returns what a run has to read in order to use the stubs."""
        return [self.folder, self.uv, self._programs.folder]

    def prepare(self) -> None:
        self._programs.folder.mkdir(parents=True, exist_ok=True)  # A program may arrive there during the run.
        if self.wrappers.is_dir():
            return
        own_folder(self._parent, "--state-dir")
        with new_folder(self.folder) as scratch:
            for name, text in self._files(self.folder).items():
                file = scratch / name
                file.parent.mkdir(exist_ok=True)
                file.write_bytes(os.fsencode(text))
                file.chmod(0o755)

    def _files(self, folder: Path) -> dict[str, str]:
        start = [BASE_PYTHON, "-I", "-S", "-B", "-c", _START, str(folder), str(self.uv)]
        arriving = [name for name in program_table().packages if self._may_arrive(name)]
        wrapped = [*INSTALLERS, *BROWSER_NAMES, "npm"]
        wrapped += [name for name in _OTHER_NODE_INSTALLERS if name in arriving]
        files: dict[str, str] = {}
        for name in wrapped:
            files |= _stub(f"wrappers/{name}", [*start, name])
        for name in arriving:
            installed = self._programs.folder_of(name) / "bin" / name
            files |= _stub(f"{_folder_for(name)}/{name}", [*start, name], installed=installed)
        return files

    def _may_arrive(self, name: str) -> bool:
        """A script that looks for a program must not find a stub that can only fail."""
        return self._programs.may_install or self._programs.folder_of(name).is_dir()


def _folder_for(program: str) -> str:
    if program.startswith("python3."):  # A script that tries each version in turn should keep to the skill's own.
        return "pythons"
    is_shadowed = program in _FROM_DEVELOPER_TOOLS and sys.platform == "darwin" and not developer_tools()
    return "wrappers" if is_shadowed else "fallbacks"


def _stub(name: str, command: list[str], *, installed: Path | None = None) -> dict[str, str]:
    """Returns a shell script and, on Windows, a batch file too. Once a program is `installed`, no Python starts."""
    lines = ["#!/bin/sh"]
    if installed:
        program = shlex.quote(str(installed))
        lines.append(f'[ -x {program} ] && exec {program} "$@"')
    lines.append(f'exec {shlex.join(command)} "$@"\n')
    files = {name: "\n".join(lines)}
    if sys.platform == "win32":
        files[f"{name}.cmd"] = f"@chcp 65001 >nul\r\n@{list2cmdline(command).replace('%', '%%')} %*\r\n"
    return files
