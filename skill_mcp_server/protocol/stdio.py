"""Serves one client over the standard streams."""

import errno
import os
import stat
import sys
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import anyio
from mcp.server.stdio import stdio_server

from skill_mcp_server.app import App
from skill_mcp_server.core.deep_json import without_deepest_parts
from skill_mcp_server.core.right_of_way import RightOfWay
from skill_mcp_server.core.tasks import background_tasks
from skill_mcp_server.protocol.advice import LinkTo
from skill_mcp_server.protocol.server import serving
from skill_mcp_server.protocol.signals import stop_signals

_CHUNK_BYTES = 256 * 1024


async def serve_stdio(app: App, *, link_to: LinkTo) -> None:
    # The SDK's own streams cost three hops to a thread for each call, and a signal cannot interrupt them.
    pipes: Any = None if sys.platform == "win32" else _Pipes(app.right_of_way)
    async with serving(app, link_to=link_to) as server, background_tasks() as tasks:
        if pipes:
            tasks.start_soon(_stop_on_signal, tasks.cancel_scope)
        async with stdio_server(pipes, pipes) as (read, write):
            await server.run(read, write, server.create_initialization_options())


async def _stop_on_signal(scope: anyio.CancelScope) -> None:
    with stop_signals() as signals:
        await anext(signals)
        scope.cancel()


class _Pipes:
    """Takes over both streams, and points the usual descriptors elsewhere: only the protocol reaches the client."""

    def __init__(self, right_of_way: RightOfWay) -> None:
        self._right_of_way = right_of_way
        self._input, self._output = os.dup(0), os.dup(1)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        mode = os.fstat(self._output).st_mode
        if sys.platform != "win32" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
            os.set_blocking(self._output, False)

    async def __aiter__(self) -> AsyncIterator[str]:
        pending = bytearray()
        while chunk := await self._read():
            pending += chunk
            if b"\n" in chunk:
                *lines, pending = pending.split(b"\n")
                for line in lines:
                    if line.strip():
                        yield _as_message(line)
        if pending.strip():
            yield _as_message(pending)

    async def write(self, text: str) -> None:
        data = memoryview(text.encode())
        while data:
            try:
                data = data[os.write(self._output, data) :]
            except BlockingIOError:
                await anyio.wait_writable(self._output)
            except OSError as error:
                if not _client_has_gone(error):
                    raise
                return  # The input is about to end too.
        self._right_of_way.release()

    async def flush(self) -> None:
        """Nothing is buffered."""

    async def _read(self) -> bytes:
        with suppress(PermissionError):  # A regular file cannot be waited on, and need not be.
            await anyio.wait_readable(self._input)
        self._right_of_way.claim()
        try:
            return os.read(self._input, _CHUNK_BYTES)
        except OSError as error:
            if not _client_has_gone(error):
                raise
            return b""


def _as_message(line: bytearray) -> str:
    """Returns text that the SDK can parse. It finds no id in a very deep request, whose client would wait in vain."""
    return without_deepest_parts(line.decode(errors="replace"))


def _client_has_gone(error: OSError) -> bool:
    """A pipe or socket that was closed gives a `ConnectionError`, and a terminal gives EIO."""
    return isinstance(error, ConnectionError) or error.errno == errno.EIO
