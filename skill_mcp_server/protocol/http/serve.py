"""Listens, routes, and stops without cutting a call off."""

import logging
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import anyio
import uvicorn
from anyio.abc import TaskStatus
from mcp.server.sse import SseServerTransport
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from sse_starlette.sse import AppStatus
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from skill_mcp_server.app import App
from skill_mcp_server.config.options import Address
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import SettingsError, reason
from skill_mcp_server.core.tasks import background_tasks
from skill_mcp_server.permissions.caller import Caller
from skill_mcp_server.permissions.identities import Identities
from skill_mcp_server.protocol.http.connections import Connection, Connections
from skill_mcp_server.protocol.http.files import transfer
from skill_mcp_server.protocol.http.gate import Gate, caller_in, quota_key_in
from skill_mcp_server.protocol.http.sessions import Sessions
from skill_mcp_server.protocol.requests import Context
from skill_mcp_server.protocol.server import SkillServer, serving
from skill_mcp_server.protocol.signals import stop_signals

logger = logging.getLogger(__name__)

# Kubernetes waits 30 s after SIGTERM.
DRAIN_SECONDS = 20.0
_LAST_REPLIES_SECONDS = 0.3
_CLOSING_SECONDS = 1
_BACKLOG = 2048
_ACCEPTED_AT_ONCE = 8


async def serve_http(app: App, address: Address, *, make_console: Callable[[App, Identities], ASGIApp] | None) -> None:
    with _listen(address) as listener:
        _, port, *_ = listener.getsockname()  # The system chooses one if 0 was asked for.
        address = address._replace(port=port)
        app.own_ports.add(port)
        gate = Gate(app.settings, address, audit=app.records.audit)
        console = make_console(app, gate.identities) if make_console else None
        async with serving(app, caller_of=_caller_of, quota_key_of=_quota_key_of) as server:
            # The gate checks Host and Origin for all routes, so the SDK's own checks stay off.
            streamable = StreamableHTTPSessionManager(server, max_request_body_size=limits.REQUEST_BYTES)
            connections = Connections()
            routes = gate.guarding(_routes(app.settings, server, streamable), console=console)
            web = _web_server(routes, address, connections)
            async with streamable.run(), background_tasks() as tasks:
                tasks.start_soon(connections.close_stalled_ones)
                if sys.platform != "win32":
                    await tasks.start(_stop_on_signal, app, gate, web)
                await web.serve([listener])


def _listen(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server((address.host, address.port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise SettingsError(f"Cannot listen on {address}: {reason(error)}. Choose another with --http.") from None
    # asyncio sets this only on sockets of its own making, and without it each streamed reply waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _web_server(routes: ASGIApp, address: Address, connections: Connections) -> uvicorn.Server:
    protocol: Any = partial(Connection, connections)  # uvicorn asks for a class, and only calls it.
    config = uvicorn.Config(
        routes,
        host=address.host,
        port=address.port,
        http=protocol,
        backlog=_ACCEPTED_AT_ONCE,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_CLOSING_SECONDS,
    )
    return _WebServer(config)


def _caller_of(context: Context) -> Caller:
    assert context.request is not None
    return caller_in(context.request.scope)


def _quota_key_of(context: Context) -> str | None:
    assert context.request is not None
    return quota_key_in(context.request.scope)


def _routes(settings: Settings, server: SkillServer, streamable: StreamableHTTPSessionManager) -> ASGIApp:
    # A proxy takes this prefix off again.
    prefix = urlsplit(settings.public_url or "").path
    sse = SseServerTransport(f"{prefix}/messages/", max_request_body_size=limits.REQUEST_BYTES)

    async def open_sse(scope: Scope, receive: Receive, send: Send) -> None:
        async with sse.connect_sse(scope, receive, send) as (read, write):
            await server.run(read, write, server.create_initialization_options())

    sessions = Sessions(streamable=streamable.handle_request, sse_stream=open_sse, sse_messages=sse.handle_post_message)
    routes = [
        Route("/mcp", _Raw(sessions.serve_streamable)),
        Route("/mcp/", _Raw(sessions.serve_streamable)),
        Route("/sse", _Raw(sessions.serve_sse_stream), methods=["GET"]),
        Route("/messages/", _Raw(sessions.serve_sse_messages)),
    ]
    if not settings.read_only:
        routes.append(Route("/files/{path:path}", partial(transfer, settings), methods=["GET", "PUT"]))
    return Router(routes, redirect_slashes=False)


class _Raw:
    """Starlette takes a function for a handler of requests, and only an object for an ASGI application."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)


class _WebServer(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """Gives the system its long queue back.

        asyncio takes `backlog` both for that queue's length and for how many connections it accepts in one go. The
        second has to be small, or a burst would use up all open files before any connection could be closed.
        """
        await super().startup(sockets)
        for listener in sockets or ():
            listener.listen(_BACKLOG)
        logger.info("Listening on http://%s:%d, at /mcp and /sse.", self.config.host, self.config.port)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn's own handler would end the streams that replies are still to travel on."""
        yield


async def _stop_on_signal(app: App, gate: Gate, web: uvicorn.Server, *, task_status: TaskStatus[None]) -> None:
    with stop_signals() as signals:
        task_status.started()
        number = await anext(signals)
        gate.draining = True
        logger.info("Stopping, once the calls in flight have ended.")
        seconds = 0 if number == signal.SIGINT else DRAIN_SECONDS
        deadline = anyio.current_time() + seconds
        await app.drain(seconds)
        await anyio.sleep(_LAST_REPLIES_SECONDS)
        # Files that are still travelling get what is left of the time.
        web.config.timeout_graceful_shutdown = max(_CLOSING_SECONDS, int(deadline - anyio.current_time()))
        AppStatus.should_exit = True  # This ends the SSE streams.
        web.should_exit = True
        await anyio.sleep_forever()
