"""Carries one connection of a proxy: a tunnel, one HTTP request and its response, or a query of its service."""

import re
from collections.abc import AsyncIterable, Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import anyio
import h11
from anyio.abc import ByteStream

from skill_mcp_server.core.destinations import Destination
from skill_mcp_server.core.errors import reason
from skill_mcp_server.core.service import Query, QueryError, Service
from skill_mcp_server.sandbox.network.decision import RefusedError
from skill_mcp_server.sandbox.network.operator_proxy import OperatorProxy
from skill_mcp_server.sandbox.network.peer import CHUNK_BYTES, Peer

_CONNECT_SECONDS = 30
_HALF_CLOSED_SECONDS = 60
_ABSOLUTE_URL = re.compile(rb"http://(?:[^/?#@]*@)?(?P<authority>[^/?#]+)(?P<path>[^#]*)", re.IGNORECASE)
_FOR_ONE_HOP = {b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"te", b"upgrade"}
_BROKEN = (OSError, anyio.BrokenResourceError, anyio.ClosedResourceError, h11.ProtocolError)

Headers = list[tuple[bytes, bytes]]


class NobodyListensError(Exception):
    """Ends a connection without an answer, which is what code that waits for its own server expects."""


class Route(NamedTuple):
    """Is an open connection to a destination or, if `through` is set, to the operator's proxy."""

    stream: ByteStream
    through: OperatorProxy | None = None


Dial = Callable[[Destination, str], Awaitable[Route]]
"""Connects to a destination for the scheme "http" or "https", or raises `RefusedError`."""


async def carry(stream: ByteStream, *, dial: Dial, service: Service, port: int) -> None:
    """Serves one connection of a skill's code, which finds the proxy on `port`."""
    client = Peer(stream, h11.SERVER)
    with suppress(NobodyListensError, *_BROKEN):
        request = await client.receive()
        if not isinstance(request, h11.Request):
            return
        try:
            destination = _destination_of(request, own_port=port)
        except ValueError:
            await _answer(client, 400, "This is a proxy. It takes CONNECT host:port, or a whole http:// URL.")
            return
        if destination.is_this_machine and destination.port == port:
            await _serve(client, request, service, base_url=f"http://127.0.0.1:{port}")
            return
        try:
            await _pass_on(client, request, destination, dial)
        except RefusedError as refusal:
            await _answer(client, 403, str(refusal))
        except OSError as error:
            await _answer(client, 502, f"{destination} could not be reached: {reason(error) or 'it timed out'}.")
        if client.can_be_answered:
            await _answer(client, 502, f"{destination} closed the connection without a valid answer.")


def _destination_of(request: h11.Request, *, own_port: int) -> Destination:
    if request.target.startswith(b"/"):
        # A web page can get a browser to send this too, but only under a name of its own.
        named = Destination.parse(dict(request.headers).get(b"host", b"").decode(), default_port=80)
        if not named.is_this_machine or named.port != own_port:
            raise ValueError(named)
        return named
    if request.method == b"CONNECT":
        return Destination.parse(request.target.decode(), default_port=443)
    url = _ABSOLUTE_URL.fullmatch(request.target)
    if url is None:
        raise ValueError(request.target)
    return Destination.parse(url["authority"].decode(), default_port=80)


async def _serve(client: Peer, request: h11.Request, service: Service, *, base_url: str) -> None:
    """Answers a request for the proxy's own address, which some clients send through the proxy all the same."""
    if request.method == b"CONNECT":
        await _accept_tunnel(client)
        client = Peer(client.stream, h11.SERVER, unread=client.unread)
        if not isinstance(request := await client.receive(), h11.Request):
            return
    if request.method not in (b"GET", b"HEAD"):
        await _answer(client, 405, "Code can only download from here.")
        return
    path = unquote(urlsplit(request.target.decode()).path)
    accept = dict(request.headers).get(b"accept", b"").decode(errors="replace")
    try:
        async with service(Query(path=path, accept=accept, base_url=base_url)) as reply:
            headers = [*reply.headers.items(), ("Connection", "close")]
            await client.send(h11.Response(status_code=200, headers=headers))
            if request.method == b"GET":
                await _send_body(client, reply.body)
            await client.send(h11.EndOfMessage())
    except QueryError as error:
        if client.can_be_answered:
            await _answer(client, error.status, str(error))


async def _send_body(client: Peer, body: bytes | AsyncIterable[bytes]) -> None:
    if isinstance(body, bytes):
        await client.send(h11.Data(data=body))
    else:
        async for chunk in body:
            await client.send(h11.Data(data=chunk))


async def _pass_on(client: Peer, request: h11.Request, destination: Destination, dial: Dial) -> None:
    is_tunnel = request.method == b"CONNECT"
    with anyio.fail_after(_CONNECT_SECONDS):
        route = await dial(destination, "https" if is_tunnel else "http")
    try:
        if is_tunnel:
            await _tunnel(client, route, destination)
        elif _may_upgrade(request, route.through):
            await _upgrade(client, route, _forwarded(request, destination, route.through))
        else:
            await _exchange(client, route, _forwarded(request, destination, route.through))
    finally:
        await anyio.aclose_forcefully(route.stream)


async def _tunnel(client: Peer, route: Route, destination: Destination) -> None:
    greeting = await route.through.open_tunnel(route.stream, destination) if route.through else b""
    await _accept_tunnel(client)
    await copy_both_ways(client.stream, route.stream, to_server=client.unread, to_client=greeting)


async def _accept_tunnel(client: Peer) -> None:
    await client.receive()  # This is the end of the request, which has no body.
    await client.send(h11.Response(status_code=200, reason=b"Connection established", headers=[]))


async def _upgrade(client: Peer, route: Route, request: h11.Request) -> None:
    """Passes on a request such as a WebSocket's, after which the two ends no longer speak HTTP."""
    await Peer(route.stream, h11.CLIENT).send(request)
    await copy_both_ways(client.stream, route.stream, to_server=client.unread)
    await client.stream.aclose()  # Nothing of the proxy's own may follow.


async def copy_both_ways(
    client: ByteStream, server: ByteStream, *, to_server: bytes = b"", to_client: bytes = b""
) -> None:
    """Joins two connections until both have ended. The bytes that are given are sent first."""

    async def copy(source: ByteStream, target: ByteStream, first: bytes) -> None:
        try:
            if first:
                await target.send(first)
            with suppress(anyio.EndOfStream):
                while True:
                    await target.send(await source.receive(CHUNK_BYTES))
            await target.send_eof()
            # The other end may never close, and would then hold one of the run's connections for good.
            tasks.cancel_scope.deadline = anyio.current_time() + _HALF_CLOSED_SECONDS
        except (*_BROKEN, NotImplementedError):  # TLS to the operator's proxy cannot be closed by halves.
            tasks.cancel_scope.cancel()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(copy, client, server, to_server)
        tasks.start_soon(copy, server, client, to_client)


async def _exchange(client: Peer, route: Route, request: h11.Request) -> None:
    """Both connections close afterwards, so that a next request, perhaps for another host, is decided by itself."""
    server = Peer(route.stream, h11.CLIENT)

    async def send_body() -> None:
        with suppress(*_BROKEN):  # A server may answer, and close, before it has read the body.
            while isinstance(event := await client.receive(), h11.Data):
                await server.send(event)
            await server.send(h11.EndOfMessage())
        with suppress(anyio.EndOfStream, *_BROKEN):
            while True:
                await client.stream.receive()
        tasks.cancel_scope.cancel()  # The client has given up.

    await server.send(request)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(send_body)
        with suppress(*_BROKEN):
            await _send_response(server, client)
        tasks.cancel_scope.cancel()


async def _send_response(server: Peer, client: Peer) -> None:
    while isinstance(response := await server.receive(), h11.InformationalResponse):
        await client.send(response)
    if not isinstance(response, h11.Response):
        return
    headers = [*_end_to_end(response.headers.raw_items()), (b"Connection", b"close")]
    await client.send(h11.Response(status_code=response.status_code, reason=response.reason, headers=headers))
    while isinstance(event := await server.receive(), h11.Data):
        await client.send(event)
    await client.send(h11.EndOfMessage())


def _may_upgrade(request: h11.Request, through: OperatorProxy | None) -> bool:
    """Code must never get a bare connection to the operator's proxy, which would take it to any host."""
    return through is None and any(name == b"upgrade" for name, _ in request.headers)


def _forwarded(request: h11.Request, destination: Destination, through: OperatorProxy | None) -> h11.Request:
    url = _ABSOLUTE_URL.fullmatch(request.target)
    assert url
    target = b"/" + url["path"].removeprefix(b"/")
    # The Host header has to be the one that was checked, because one address may serve many sites.
    given = dict(request.headers)
    host = given.get(b"host", url["authority"]) if destination.is_this_machine else url["authority"]
    headers = [(b"Host", host), (b"Connection", b"close")]
    if _may_upgrade(request, through):
        headers = [(b"Host", host), (b"Connection", b"Upgrade"), (b"Upgrade", given[b"upgrade"])]
    headers += [(name, value) for name, value in _end_to_end(request.headers.raw_items()) if name.lower() != b"host"]
    if through:
        target = b"http://" + url["authority"] + target
        headers += through.headers
    return h11.Request(method=request.method, target=target, headers=headers)


def _end_to_end(headers: Headers) -> Headers:
    dropped = set(_FOR_ONE_HOP)
    if any(name.lower() == b"transfer-encoding" for name, _ in headers):
        dropped.add(b"content-length")  # With both, the next reader could take part of a body for another request.
    return [(name, value) for name, value in headers if name.lower() not in dropped]


async def _answer(client: Peer, status: int, text: str) -> None:
    body = f"{text}\n".encode()
    headers = [("Content-Type", "text/plain"), ("Content-Length", str(len(body))), ("Connection", "close")]
    # Many clients show nothing of a refused tunnel but this line.
    phrase = " ".join(text.split()).encode("ascii", "replace")
    await client.send(h11.Response(status_code=status, reason=phrase, headers=headers))
    await client.send(h11.Data(data=body))
    await client.send(h11.EndOfMessage())
