"""Opens the console's port when a link to it is first needed, and serves it when somebody first connects."""

import asyncio
import logging
import socket
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

import anyio

from skill_mcp_server.app import App
from skill_mcp_server.console.sign_in import PREFIX, SignIns
from skill_mcp_server.core.errors import reason
from skill_mcp_server.core.tasks import background_tasks

logger = logging.getLogger(__name__)


class Console:
    """Gives out links to the console. Until the first, it costs nothing."""

    def __init__(self, app: App) -> None:
        self.sign_ins = SignIns(app.settings.state_dir)
        self._app = app
        self._loop = asyncio.get_running_loop()
        self._opening = threading.Lock()
        self._opened = anyio.Event()
        self._listener: socket.socket | None = None

    def link_to(self, page: str) -> str | None:
        """Returns the address of a page, which grants nothing. Any thread may call this."""
        if self._app.settings.no_console:
            return None
        with self._opening:
            if self._listener is None:
                try:
                    # A browser trusts by port. With a predictable one, a skill's server could have it first, and leave
                    # a script or a service worker there that would later see the sign-in.
                    self._listener = socket.create_server(("127.0.0.1", 0))
                except OSError as error:
                    logger.error("The console cannot listen: %s.", reason(error))
                    return None
                self._app.own_ports.add(self._listener.getsockname()[1])
                self._loop.call_soon_threadsafe(self._opened.set)
        return f"http://127.0.0.1:{self._listener.getsockname()[1]}{PREFIX}{page}"

    async def serve(self) -> None:
        await self._opened.wait()
        assert self._listener is not None
        await anyio.wait_readable(self._listener)
        # The templates and Markdown take 60 ms to import, and most links are never followed.
        from skill_mcp_server.console.web import serve_pages  # noqa: PLC0415

        await serve_pages(self._app, self.sign_ins, self._listener)

    def close(self) -> None:
        self.sign_ins.close()
        if self._listener:
            self._listener.close()


@asynccontextmanager
async def listening(app: App) -> AsyncIterator[Console]:
    """Yields the app's console, which is served for as long as the block lasts."""
    with closing(Console(app)) as console:
        async with background_tasks() as tasks:
            tasks.start_soon(console.serve)
            yield console
