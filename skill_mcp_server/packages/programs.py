"""Installs the programs that a machine lacks, from conda-forge."""

import os
import sys
from functools import partial
from pathlib import Path

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.machine import search_path
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.paths import inside
from skill_mcp_server.core.programs import find_program
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.core.text import shorten
from skill_mcp_server.packages.building import InstallError, build_once, is_built, run_tool
from skill_mcp_server.packages.ecosystem import Environment, Requirements
from skill_mcp_server.packages.program_table import not_installed, program_table

_INSTALLER = Path(__file__).with_name("conda_forge.py")
_PLACES_IN_A_PACKAGE = ("", "Library/bin", "Library/usr/bin", "Scripts", "bin") if sys.platform == "win32" else ("bin",)


class Programs:
    """Keeps each package in a folder of its own, which every run can read and none can change."""

    def __init__(self, settings: Settings) -> None:
        self.folder = settings.cache_dir / "environments" / "programs"
        self.may_install = not settings.no_install
        self._index_cache = settings.cache_dir / "environments" / "programs-index"
        self._channel = settings.program_mirror or "conda-forge"
        self._workspace = settings.workspace

    def trusted_path(self) -> str:
        """Returns the PATH for what runs outside the sandbox. It lacks folders in which code could plant a program."""
        folders = search_path().split(os.pathsep)
        return os.pathsep.join(folder for folder in folders if not inside(folder, self._workspace))

    def folder_of(self, command: str) -> Path:
        """Returns where the package that has `command` is, or will be."""
        return self.folder / digest(program_table().packages[command])

    async def find(self, command: str, progress: Progress) -> str:
        """Returns the path of the machine's own program, or else of one that is installed now or was before."""
        return find_program(command, self.trusted_path()) or await self.install(command, progress)

    async def provide(self, requirements: Requirements, progress: Progress) -> Environment:
        """Installs a command before a run. The run may never call it, so a failure is only a note."""
        [command] = requirements.packages
        try:
            program = await self.install(command, progress)
        except Error as error:
            return Environment(folder=self.folder, programs=self.folder, notes=(str(error),))
        return Environment(folder=self.folder_of(command), programs=Path(program).parent)

    async def install(self, command: str, progress: Progress) -> str:
        """Returns the path of a program of the table, and installs it if that has not been done."""
        package = program_table().packages.get(command)
        if package is None:
            raise Error(not_installed(command))
        target = self.folder_of(command)
        if not await is_built(target, essentials=()):
            if not self.may_install:
                raise Error(f"The program {command} is not installed, and --no-install is set. `prepare` fetches it.")
            with progress.installing([package]):
                await build_once(target, partial(self._install, package, target), essentials=())
        program = find_program(command, os.pathsep.join(str(target / place) for place in _PLACES_IN_A_PACKAGE))
        if program is None:
            raise Error(f"conda-forge's {package} has no {command} for this system. Ask the user to install it.")
        return program

    async def _install(self, package: str, target: Path, folder: Path) -> None:
        arguments = [self._channel, package, str(folder), str(target), str(self._index_cache)]
        try:
            await run_tool([sys.executable, "-P", str(_INSTALLER), *arguments], cwd=folder.parent, env=os.environ)
        except InstallError as error:
            if error.is_for_a_full_disk:
                raise
            raise Error(
                f"{package} could not be installed from conda-forge: {shorten(error.output, 500)}\n"
                "Ask the user to check the connection, or to install it."
            ) from None
