"""Answers what the installers and stubs in one run ask of the server."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.core.service import Query, QueryError, Reply
from skill_mcp_server.core.text import quote
from skill_mcp_server.packages.installer import Installer
from skill_mcp_server.packages.program_table import INSTALLERS, is_on_this_machine, not_installed, program_table

_PROGRAMS = "/-/programs/"
_PACKAGES = "/-/packages/"
_MOST_FAILURES = 3


class RunService:
    """Remembers what it could not provide, because a library that calls a program often hides why that failed."""

    def __init__(self, installer: Installer, progress: Progress) -> None:
        self.progress = progress
        """That of the call which is running. A worker serves one after another."""
        self._installer = installer
        self._failures: dict[str, None] = {}

    def take_failures(self) -> list[str]:
        failures, self._failures = list(self._failures), {}
        return failures[:_MOST_FAILURES]

    @asynccontextmanager
    async def answer(self, query: Query) -> AsyncIterator[Reply]:
        try:
            if query.path.startswith(_PROGRAMS):
                yield _text(await self._installer.program(query.path.removeprefix(_PROGRAMS), self.progress))
            elif query.path.startswith(_PACKAGES):
                yield _text(await self._install_by_name(query.path.removeprefix(_PACKAGES)))
            elif self._installer.may_install:
                async with (await self._installer.relay()).answer(query) as reply:
                    yield reply
            else:
                raise Error("--no-install is set on the server, so code cannot install packages.")
        except Error as error:
            status = error.status if isinstance(error, QueryError) else 403
            if status != 404 and len(self._failures) < _MOST_FAILURES:
                self._failures[str(error)] = None
            raise QueryError(status, str(error)) from None

    async def _install_by_name(self, name: str) -> str:
        """Provides what Homebrew or apt would install by that name."""
        command = program_table().aliases.get(name.lower(), name.lower())
        if command not in ("python", "python3", *INSTALLERS) and not is_on_this_machine(command):
            if command in program_table().advice:
                raise Error(not_installed(command))
            if not self._installer.knows_program(command):
                raise Error(
                    f"The server cannot install {quote(name)}, which is not in its table of programs. "
                    "It may be there already; if not, try pip or npm, or ask the user to install it."
                )
            await self._installer.program(command, self.progress)
        return f"{name} is installed."


def _text(text: str) -> Reply:
    return Reply(os.fsencode(text), {"Content-Type": "text/plain"})
