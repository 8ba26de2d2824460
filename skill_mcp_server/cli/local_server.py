"""Runs the server inside a command, for as long as that needs to call its tools."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, redirect_stdout
from functools import partial

from skill_mcp_server.app import open_app
from skill_mcp_server.cli.logs import mask_in_logs
from skill_mcp_server.cli.terminal import ShownProgress
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.skill import Json
from skill_mcp_server.management.self_test import CallTool
from skill_mcp_server.permissions.caller import LOCAL_USER
from skill_mcp_server.permissions.denial import with_command
from skill_mcp_server.results.result import Result
from skill_mcp_server.router.call import Face


@asynccontextmanager
async def open_server(settings: Settings) -> AsyncIterator[CallTool]:
    """Yields a function that calls a tool as the local user, and waits for it however long it takes."""
    with redirect_stdout(sys.stderr):  # A hook may print.
        async with open_app(settings) as app:
            mask_in_logs(app.grants.mask)
            yield partial(
                app.call,
                caller=LOCAL_USER,
                face=Face(explain=partial(with_command, settings)),
                progress=ShownProgress() if sys.stderr.isatty() else None,
                wait=True,
            )


async def call_once(settings: Settings, tool: str, arguments: Json) -> Result:
    async with open_server(settings) as call:
        return await call(tool, arguments)
