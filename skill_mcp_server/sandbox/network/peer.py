"""Speaks HTTP/1.1 over a stream."""

from typing import Any

import anyio
import h11
from anyio.abc import ByteStream

CHUNK_BYTES = 256 * 1024


class Peer:
    """Is the other end of one connection. `role` is this end's: `h11.CLIENT` or `h11.SERVER`."""

    def __init__(self, stream: ByteStream, role: Any, *, unread: bytes = b"") -> None:
        self.stream = stream
        self._http = h11.Connection(role)
        if unread:
            self._http.receive_data(unread)

    @property
    def unread(self) -> bytes:
        """Returns what has arrived after the last message."""
        data, _closed = self._http.trailing_data
        return data

    @property
    def can_be_answered(self) -> bool:
        return self._http.our_state in (h11.IDLE, h11.SEND_RESPONSE)

    async def receive(self) -> Any:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            try:
                self._http.receive_data(await self.stream.receive(CHUNK_BYTES))
            except anyio.EndOfStream:
                self._http.receive_data(b"")
        return event

    async def send(self, event: h11.Event) -> None:
        if data := self._http.send(event):
            await self.stream.send(data)
