"""Answers what the installers and stubs in one run ask of the server."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.core.service import Query, QueryError, Reply
from skill_mcp_server.core.text import quote
from skill_mcp_server.packages.installer import Installer
from skill_mcp_server.packages.program_table import (
    BROWSER,
    BROWSER_NAMES,
    IN_EVERY_RUN,
    is_on_this_machine,
    not_installed,
    program_table,
)

_PROGRAMS = "/-/programs/"
_PACKAGES = "/-/packages/"
_MOST_FAILURES = 3


class RunService:
    """Remembers what it could not provide, because a library that calls a program often hides why that failed."""

    def __init__(self, installer: Installer, progress: Progress) -> None:
        self.progress = progress
        """That of the call which is running. A worker serves one after another."""
        self._installer = installer
        self._failures: list[str] = []

    def take_failures(self) -> list[str]:
        """Returns what could not be provided since the last time."""
        failures, self._failures = self._failures, []
        return failures

    @asynccontextmanager
    async def answer(self, query: Query) -> AsyncIterator[Reply]:
        try:
            if query.path.startswith(_PROGRAMS):
                yield _text(await self._installer.program(query.path.removeprefix(_PROGRAMS), self.progress))
            elif query.path.startswith(_PACKAGES):
                name = query.path.removeprefix(_PACKAGES)
                await self._install_by_name(name)
                yield _text(f"{name} is installed.")
            elif self._installer.may_install:
                relay = await self._installer.relay()
                async with relay.answer(query) as reply:
                    yield reply
            else:
                raise Error("--no-install is set on the server, so code cannot install packages.")
        except Error as error:
            status = error.status if isinstance(error, QueryError) else 403
            # An installer asks for much that does not exist, and says so itself where that matters.
            if status != 404 and str(error) not in self._failures and len(self._failures) < _MOST_FAILURES:
                self._failures.append(str(error))
            raise QueryError(status, str(error)) from None

    async def _install_by_name(self, name: str) -> None:
        """Provides what Homebrew or apt would install by that name."""
        table = program_table()
        command = table.aliases.get(name.lower(), name.lower())
        if command in IN_EVERY_RUN or is_on_this_machine(command):
            return
        if command in table.advice:
            raise Error(not_installed(command))
        if command.startswith(BROWSER_NAMES):  # A system has several packages for one, such as `chromium-common`.
            command = BROWSER
        elif command not in table.packages:
            raise Error(
                f"The server cannot install {quote(name)}, which is not in its table of programs. "
                "It may be there already; if not, try pip or npm, or ask the user to install it."
            )
        await self._installer.program(command, self.progress)


def _text(text: str) -> Reply:
    return Reply(os.fsencode(text), {"Content-Type": "text/plain"})
