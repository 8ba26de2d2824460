"""Closes connections whose request stalls, and keeps their number below the limit on open files.

uvicorn does neither: its only timeout is between requests, and its only limit answers everyone with 503.
"""

import asyncio
import json
import logging
import time
from collections import Counter
from typing import Any

import anyio
import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

from skill_mcp_server.core import limits
from skill_mcp_server.core.open_files import raise_limit_on_open_files
from skill_mcp_server.protocol.http.gate import quota_key_in

logger = logging.getLogger(__name__)

# These are its socket, the file and the file's folder.
_FILES_OF_A_TRANSFER = 3
_CHECK_SECONDS = 0.5
_WARNING_SECONDS = 60


class Connections:
    """Holds the open connections, and decides which of them have to go."""

    def __init__(self) -> None:
        self._capacity = _files_for_connections()
        self._open: set[Connection] = set()
        self._next_warning_at = 0.0

    def add(self, connection: "Connection") -> None:
        self._open.add(connection)
        self.make_room()

    def discard(self, connection: "Connection") -> None:
        self._open.discard(connection)

    def make_room(self) -> None:
        """Closes the longest idle connections of whoever holds the most, until the rest are within the capacity."""
        if len(self._open) * _FILES_OF_A_TRANSFER <= self._capacity:
            return
        held: Counter[str | None] = Counter()
        for connection in self._open:
            held[connection.holder] += connection.open_files

        while held.total() > self._capacity:
            [(holder, _)] = held.most_common(1)
            theirs = [connection for connection in self._open if connection.holder == holder]
            longest_idle = min(theirs, key=lambda connection: connection.active_at)
            held[holder] -= longest_idle.open_files
            self._close(longest_idle)
            self._warn_of_crowding()

    async def close_stalled_ones(self) -> None:
        """Runs until it is cancelled."""
        while True:
            await anyio.sleep(_CHECK_SECONDS)
            for connection in list(self._open):
                if complaint := connection.check_progress():
                    connection.answer_timeout(complaint)
                    self._close(connection)

    def _close(self, connection: "Connection") -> None:
        self._open.discard(connection)
        connection.transport.abort()  # `close` would wait for a client that does not read.

    def _warn_of_crowding(self) -> None:
        if time.monotonic() >= self._next_warning_at:
            self._next_warning_at = time.monotonic() + _WARNING_SECONDS
            logger.warning("Connections have reached the limit of %d, so some are being closed.", self._capacity)


class Connection(H11Protocol):
    """Is uvicorn's HTTP connection, with a record of when its client last made progress."""

    def __init__(self, connections: Connections, **options: Any) -> None:
        super().__init__(**options)
        self.active_at = time.monotonic()
        self._all = connections
        self._bytes_since_active = 0

    @property
    def holder(self) -> str | None:
        """Says whose request is being answered. All connections that have none count as one holder's, None."""
        return quota_key_in(self.scope) if self._is_answering else None

    @property
    def open_files(self) -> int:
        is_transfer = self.holder is not None and self.scope["path"].startswith("/files/")
        return _FILES_OF_A_TRANSFER if is_transfer else 1

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._all.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._all.discard(self)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        starts_request = self._is_between_requests
        previous_cycle = self.cycle
        if self.conn.their_state is h11.SEND_BODY:
            self._bytes_since_active += len(data)
        super().data_received(data)

        ends_headers = self.cycle is not previous_cycle
        if starts_request or ends_headers or self._bytes_since_active >= limits.KIB:
            self._note_activity()
        if ends_headers:
            self.loop.call_soon(self._all.make_room)  # By then the gate has had its turn, and named the holder.

    def on_response_complete(self) -> None:
        self._note_activity()
        super().on_response_complete()

    def check_progress(self) -> str | None:
        """Returns what the client has taken too long over, if anything."""
        idle_seconds = time.monotonic() - self.active_at
        if self.conn.their_state is h11.SEND_BODY:
            if self.flow.read_paused or self.cycle.waiting_for_100_continue:
                self._note_activity()  # It is the client that waits for the server.
            elif idle_seconds > limits.BODY_STALL_SECONDS:
                return f"Less than 1 KiB of the request's body arrived in {limits.BODY_STALL_SECONDS:g} s."
        elif self._awaits_headers and idle_seconds > limits.HEADER_SECONDS:
            return f"The request's headers did not arrive within {limits.HEADER_SECONDS:g} s."
        return None

    def answer_timeout(self, complaint: str) -> None:
        """Sends a 408, unless the request has been answered already."""
        if self.conn.our_state not in (h11.IDLE, h11.SEND_RESPONSE) or self.transport.is_closing():
            return
        body = json.dumps({"error": complaint})
        headers = f"content-type: application/json\r\ncontent-length: {len(body)}\r\nconnection: close"
        self.transport.write(f"HTTP/1.1 408 Request Timeout\r\n{headers}\r\n\r\n{body}".encode())

    @property
    def _is_answering(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    @property
    def _is_between_requests(self) -> bool:
        return self.timeout_keep_alive_task is not None

    @property
    def _awaits_headers(self) -> bool:
        return self.conn.their_state is h11.IDLE and not self._is_between_requests

    def _note_activity(self) -> None:
        self.active_at = time.monotonic()
        self._bytes_since_active = 0


def _files_for_connections() -> int:
    """Half of the limit on open files is left for runs, upstreams and the index."""
    limit = raise_limit_on_open_files()
    if limit is None:
        return limits.CONNECTIONS
    return min(limit // 2, limits.CONNECTIONS)
