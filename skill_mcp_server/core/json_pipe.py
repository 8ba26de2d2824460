"""Talks to a long-lived child process, one JSON object a line."""

import json

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.skill import Json


class PipeClosedError(Error):
    """The child has exited, or no longer makes sense."""


class JsonPipe:
    """Sends requests to a child process, and reads its replies."""

    def __init__(self, process: Process) -> None:
        assert process.stdin is not None
        assert process.stdout is not None
        self.process = process
        self._requests = process.stdin
        self._replies = BufferedByteReceiveStream(process.stdout)

    async def ask(self, request: Json) -> Json:
        try:
            await self._requests.send(json.dumps(request).encode() + b"\n")
        except (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):
            raise PipeClosedError("The process ended unexpectedly.") from None
        return await self.receive()

    async def receive(self) -> Json:
        try:
            reply = json.loads(await self._replies.receive_until(b"\n", limits.OUTPUT_BYTES))
        except anyio.DelimiterNotFound:
            raise PipeClosedError(f"The reply is over the limit of {limits.size(limits.OUTPUT_BYTES)}.") from None
        except (anyio.IncompleteRead, anyio.BrokenResourceError, ValueError, RecursionError):
            reply = None
        if not isinstance(reply, dict):
            raise PipeClosedError("The process ended unexpectedly.")
        return reply
