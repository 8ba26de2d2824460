"""Limits the sessions of each caller, so that one who never closes any cannot use up everyone's.

The SDK keeps the sessions themselves. This watches their requests go by, and ends a caller's longest idle one.
"""

import re
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from uuid import uuid4

import anyio
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER
from mcp.server.streamable_http_manager import DEFAULT_SESSION_IDLE_TIMEOUT
from starlette.datastructures import Headers, QueryParams
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skill_mcp_server.core import limits
from skill_mcp_server.protocol.http.gate import caller_in, quota_key_in

_SSE_SESSION_ID = re.compile(rb"event: endpoint\s+data: \S*\?session_id=(\w+)")


@dataclass
class _Session:
    caller_id: str
    quota_key: str | None
    end: Callable[[], Awaitable[None]]
    used_at: float = field(default_factory=time.monotonic)
    open_requests: list[str] = field(default_factory=list)
    """The method of each request that is in flight."""

    @property
    def has_expired(self) -> bool:
        """Says whether the SDK has ended it for being idle."""
        return not self.open_requests and time.monotonic() - self.used_at > DEFAULT_SESSION_IDLE_TIMEOUT


class Sessions:
    """Wraps the routes of both transports, whose sessions count towards one limit."""

    def __init__(self, *, streamable: ASGIApp, sse_stream: ASGIApp, sse_messages: ASGIApp) -> None:
        self._streamable = streamable
        self._sse_stream = sse_stream
        self._sse_messages = sse_messages
        self._sessions: dict[str, _Session] = {}

    async def serve_streamable(self, scope: Scope, receive: Receive, send: Send) -> None:
        if Headers(scope=scope).get("mcp-method") == "subscriptions/listen":
            # The 2026-07-28 protocol has no sessions, but these streams last as long.
            await self._serve_stream(self._serve_request, scope, receive, send)
        else:
            await self._serve_request(scope, receive, send)

    async def serve_sse_stream(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._serve_stream(self._sse_stream, scope, receive, send)

    async def serve_sse_messages(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._using(QueryParams(scope["query_string"]).get("session_id"), scope):
            await self._sse_messages(scope, receive, send)

    async def _serve_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Serves a request of streamable HTTP, which may open, use or close a session."""
        session_id = Headers(scope=scope).get(MCP_SESSION_ID_HEADER)

        async def watch(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] == 200:
                opened_id = Headers(raw=message.get("headers", [])).get(MCP_SESSION_ID_HEADER)
                if session_id is None and opened_id:
                    await self._add(opened_id, _session_for(scope, end=partial(self._delete, opened_id, scope)))
                elif session_id and scope["method"] == "DELETE":
                    self._sessions.pop(session_id, None)
            await send(message)

        with self._using(session_id, scope):
            await self._streamable(scope, receive, watch)

    async def _serve_stream(self, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        """Serves a session that lasts as long as its one response."""
        lifetime = anyio.CancelScope()
        session_id = None
        is_streaming = False

        async def end() -> None:
            lifetime.cancel()

        async def watch(message: Message) -> None:
            nonlocal session_id, is_streaming
            is_streaming = message.get("more_body", False)
            await send(message)
            if is_streaming and session_id is None:
                named = _SSE_SESSION_ID.match(message["body"])
                session_id = named[1].decode() if named else uuid4().hex
                session = _session_for(scope, end=end)
                session.open_requests.append("GET")
                await self._add(session_id, session)

        try:
            with lifetime:
                await app(scope, receive, watch)
        finally:
            if session_id:
                self._sessions.pop(session_id, None)
        if lifetime.cancel_called and is_streaming:
            await send({"type": "http.response.body", "body": b""})

    @contextmanager
    def _using(self, session_id: str | None, scope: Scope) -> Iterator[None]:
        session = self._sessions.get(session_id or "")
        if session is None or session.caller_id != caller_in(scope).id:
            yield
            return
        session.used_at = time.monotonic()
        session.open_requests.append(scope["method"])
        try:
            yield
        finally:
            session.open_requests.remove(scope["method"])
            session.used_at = time.monotonic()

    async def _add(self, session_id: str, session: _Session) -> None:
        self._sessions = {key: each for key, each in self._sessions.items() if not each.has_expired}
        others = {key: each for key, each in self._sessions.items() if each.quota_key == session.quota_key}
        self._sessions[session_id] = session
        if len(others) < limits.SESSIONS_PER_CALLER:
            return
        # A session that awaits the answer to a call is not idle, however long ago it asked.
        longest_idle = min(others, key=lambda key: ("POST" in others[key].open_requests, others[key].used_at))
        with anyio.CancelScope(shield=True):
            await self._sessions.pop(longest_idle).end()

    async def _delete(self, session_id: str, opening_scope: Scope) -> None:
        """Ends a session with the request that its client should have sent. The SDK offers no other way."""

        async def receive() -> Message:
            return {"type": "http.request", "body": b""}

        async def send(message: Message) -> None:
            """Nobody awaits the answer."""

        headers = [(MCP_SESSION_ID_HEADER.encode(), session_id.encode())]
        await self._streamable({**opening_scope, "method": "DELETE", "headers": headers}, receive, send)


def _session_for(scope: Scope, *, end: Callable[[], Awaitable[None]]) -> _Session:
    return _Session(caller_id=caller_in(scope).id, quota_key=quota_key_in(scope), end=end)
