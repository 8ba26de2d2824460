"""Opens the SDK's transport for an entry, and makes it say when its connection has ended."""

import os
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, Self

import anyio
import httpx2
from anyio.to_thread import run_sync
from mcp import StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from pydantic import ValidationError

from skill_mcp_server.core import limits
from skill_mcp_server.core.programs import find_program
from skill_mcp_server.upstream.entries import Entry
from skill_mcp_server.upstream.line_codec import JSON_LINES_ENCODING
from skill_mcp_server.upstream.replies import salvaged

_CONNECT_SECONDS = 15
_SSE_READ_SECONDS = 24 * 3600


@asynccontextmanager
async def transport_for(entry: Entry, *, env: Mapping[str, str], on_end: Callable[[], None]) -> AsyncIterator[Any]:
    """Yields the streams from and to the server. Calls `on_end` when the one from the server ends."""
    async with AsyncExitStack() as stack:
        if entry.transport == "stdio":
            transport = stdio_client(_server_parameters(entry, env=env), errlog=sys.__stderr__ or sys.stderr)
        elif entry.transport == "sse":
            transport = sse_client(
                entry.url,
                headers=dict(entry.headers),
                timeout=_CONNECT_SECONDS,
                sse_read_timeout=_SSE_READ_SECONDS,
                max_sse_event_size=limits.OUTPUT_BYTES,
            )
        else:
            timeout = httpx2.Timeout(_CONNECT_SECONDS, read=None)
            client = await stack.enter_async_context(httpx2.AsyncClient(headers=entry.headers, timeout=timeout))
            transport = streamable_http_client(entry.url, http_client=client, max_sse_event_size=limits.OUTPUT_BYTES)
        incoming, outgoing = await stack.enter_async_context(transport)
        yield _WatchedStream(incoming, on_end=on_end), outgoing


def _server_parameters(entry: Entry, *, env: Mapping[str, str]) -> StdioServerParameters:
    program, *arguments = entry.command
    if sys.platform == "win32" and not os.path.dirname(program):
        # The SDK would look in the working folder first.
        search_path = entry.env.get("PATH") or env.get("PATH")
        program = find_program(program, search_path) or program
    return StdioServerParameters(
        command=program, args=arguments, env={**env, **entry.env}, cwd=entry.cwd, encoding=JSON_LINES_ENCODING
    )


class _WatchedStream:
    """Wraps the stream from a server, salvages what the SDK could not parse, and reports the stream's end.

    The SDK's client stays open after its server has gone. The end of this stream is the only sign.
    """

    def __init__(self, stream: Any, *, on_end: Callable[[], None]) -> None:
        self._stream = stream
        self._on_end = on_end

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def receive(self) -> Any:
        try:
            message = await self._stream.receive()
        except (anyio.EndOfStream, anyio.ClosedResourceError):
            self._on_end()
            raise
        if isinstance(message, ValidationError):
            return await run_sync(salvaged, message) or message
        return message

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        try:
            return await self.receive()
        except anyio.EndOfStream:
            raise StopAsyncIteration from None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stream.aclose()
