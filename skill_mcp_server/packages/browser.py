"""Finds the browser that Playwright and Puppeteer scripts get."""

import os
import sys
from pathlib import Path

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.machine import own_browser
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.core.text import shorten
from skill_mcp_server.packages.building import InstallError, build_once, is_built, run_tool
from skill_mcp_server.packages.ecosystem import Ecosystem, Requirements
from skill_mcp_server.packages.programs import Programs

_NAME = "chromium-headless-shell"
_ADVICE = "Ask the user to install Google Chrome. The next call then finds it, with no restart."


async def find_browser(programs: Programs, python: Ecosystem, progress: Progress) -> str:
    """Returns the path of the user's own, or else of the one that Playwright fetches, once for all skills."""
    if browser := own_browser():
        return str(browser)
    target = programs.folder / digest(_NAME)

    async def fetch(folder: Path) -> None:
        environment = await python.provide(Requirements(packages=("playwright",)), progress)
        command = [str(environment.programs / "python"), "-I", "-m", "playwright", "install", _NAME]
        await run_tool(command, cwd=folder, env={**os.environ, "PLAYWRIGHT_BROWSERS_PATH": str(folder)})

    if not await is_built(target, essentials=()):
        if not programs.may_install:
            raise Error(f"There is no browser here, and --no-install is set. {_ADVICE}")
        try:
            with progress.installing(["a browser"]):
                await build_once(target, fetch, essentials=())
        except InstallError as error:
            cause = shorten(error.output[-300:], 300)
            raise Error(f"There is no browser here, and Playwright could not fetch one: {cause}\n{_ADVICE}") from None
    suffix = ".exe" if sys.platform == "win32" else ""
    for name in ("chrome-headless-shell", "headless_shell"):
        for browser in target.glob(f"*/*/{name}{suffix}"):
            return str(browser)
    raise Error(f"What Playwright fetched holds no browser. {_ADVICE}")
