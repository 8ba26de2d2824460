"""Gives each run a proxy of its own, so that every connection and refusal belongs to one skill and one caller."""

import errno
import logging
import socket
import sys
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from ipaddress import ip_address
from typing import NamedTuple

import anyio
from anyio.abc import SocketListener, SocketStream, TaskGroup
from anyio.to_thread import run_sync

from skill_mcp_server.core import limits
from skill_mcp_server.core.destinations import Address, Destination, HostRule
from skill_mcp_server.sandbox.network.decision import Access, RefusedError
from skill_mcp_server.sandbox.network.operator_proxy import has_operator_proxy, operator_proxy_for
from skill_mcp_server.sandbox.network.relay import NobodyListensError, Route, relay
from skill_mcp_server.sandbox.policy import ProxyEndpoint, Sandbox

if sys.platform != "win32":
    from skill_mcp_server.sandbox.network.namespace import Namespace

logger = logging.getLogger(__name__)

# In a network of its own any port would do. This one lies above those that programs choose or are given.
_PORT_IN_A_NAMESPACE = 61080
_MOST_REFUSALS = 20
_RETRY_SECONDS = 0.1
_SECONDS_FOR_AN_ADDRESS = 5


class Traffic(NamedTuple):
    """Says what code asked a proxy for."""

    was_used: bool
    refusals: tuple[RefusedError, ...]


class Proxies:
    """Opens the proxies of runs. `own_ports` holds every port that the server listens on."""

    def __init__(self, tasks: TaskGroup, own_ports: set[int]) -> None:
        self._tasks = tasks
        self._own_ports = own_ports

    def open(self, sandbox: Sandbox, *, rules: tuple[HostRule, ...], whole_network: bool) -> "Proxy":
        """Returns a proxy, which has to be closed. Code with the whole network needs one only behind the operator's."""
        everything = whole_network or sandbox.name == "none"
        access = Access(rules=rules, everything=everything, is_own_port=self._is_own_port)
        proxy = Proxy(access)
        if not everything or has_operator_proxy():
            proxy.listen(in_namespace=sandbox.has_own_network and not everything, own_ports=self._own_ports)
            self._tasks.start_soon(proxy.serve)
        return proxy

    def _is_own_port(self, address: Address, port: int) -> bool:
        return port in self._own_ports and _is_local(address)


class Proxy:
    """Accepts the connections of one run or worker, and remembers what it refused."""

    def __init__(self, access: Access) -> None:
        self.endpoint: ProxyEndpoint | None = None
        """Where code finds it, once it listens."""
        self._access = access
        self._scope = anyio.CancelScope()
        self._sockets = ExitStack()
        self._was_used = False
        self._refusals: list[RefusedError] = []

    def listen(self, *, in_namespace: bool, own_ports: set[int]) -> None:
        if sys.platform != "win32" and in_namespace:
            namespace = self._sockets.enter_context(closing(Namespace()))
            self.endpoint = ProxyEndpoint(_PORT_IN_A_NAMESPACE, channel=namespace.descriptor)
            self._entrance: socket.socket | Namespace = namespace
        else:
            self._entrance = self._sockets.enter_context(socket.create_server(("127.0.0.1", 0)))
            self.endpoint = ProxyEndpoint(self._entrance.getsockname()[1], is_optional=self._access.everything)
            own_ports.add(self.endpoint.port)
            self._sockets.callback(own_ports.discard, self.endpoint.port)

    @cached_property
    def _has_operator_proxy(self) -> bool:
        return has_operator_proxy()

    def take_traffic(self) -> Traffic:
        """Returns what was asked for since the last time."""
        traffic = Traffic(self._was_used, tuple(self._refusals))
        self._was_used, self._refusals = False, []
        return traffic

    def close(self) -> None:
        self._scope.cancel()

    async def serve(self) -> None:
        """Runs until it is closed. It raises nothing, because it runs in the server's own task group."""
        with self._sockets, self._scope:
            try:
                entrance = self._entrance
                listening = entrance if isinstance(entrance, socket.socket) else await entrance.listener()
                if listening:
                    await self._accept(await SocketListener.from_socket(listening))
            except Exception as error:
                logger.error("The proxy of a run failed", exc_info=error)

    async def _accept(self, listener: SocketListener) -> None:
        room = anyio.Semaphore(limits.RUN_CONNECTIONS)

        async def carry(stream: SocketStream) -> None:
            try:
                async with stream:
                    await relay(stream, self._dial)
            except Exception as error:  # One connection must not end the others.
                logger.warning("A connection of a run failed: %r", error)
            finally:
                room.release()

        async with listener, anyio.create_task_group() as tasks:
            while True:
                await room.acquire()
                try:
                    tasks.start_soon(carry, await listener.accept())
                except OSError:  # The server may be out of descriptors for a moment.
                    room.release()
                    await anyio.sleep(_RETRY_SECONDS)

    async def _dial(self, destination: Destination, scheme: str) -> Route:
        self._was_used = True
        # To code, localhost first means the servers that it started itself.
        if destination.is_this_machine and not isinstance(self._entrance, socket.socket):
            if destination.port == _PORT_IN_A_NAMESPACE:
                raise RefusedError(destination, "own port")
            if own_server := await self._entrance.connect(destination.port):
                self._refusals = [each for each in self._refusals if each.destination != destination]
                return Route(await _stream_of(own_server))
            if not self._access.covers(destination) and _is_free(destination.port):
                raise NobodyListensError
        try:
            return await self._dial_out(destination, scheme)
        except RefusedError as refusal:
            if refusal not in self._refusals and len(self._refusals) < _MOST_REFUSALS:
                self._refusals.append(refusal)
            raise

    async def _dial_out(self, destination: Destination, scheme: str) -> Route:
        self._access.check_name(destination)
        if self._has_operator_proxy:
            through = await run_sync(lambda: operator_proxy_for(destination, scheme=scheme), abandon_on_cancel=True)
            if through:  # Behind one, names often cannot be looked up here, so it decides which addresses are allowed.
                return Route(await through.connect(), through)

        *others, last = self._access.usable(destination, await _addresses_of(destination))
        # It connects to the very address that was checked, because the name could lead elsewhere a moment later.
        for address in others:
            with anyio.move_on_after(_SECONDS_FOR_AN_ADDRESS), suppress(OSError):
                return Route(await anyio.connect_tcp(address, destination.port))
        return Route(await anyio.connect_tcp(last, destination.port))


async def _stream_of(connection: socket.socket) -> SocketStream:
    try:
        return await SocketStream.from_socket(connection)
    except ValueError:  # It has been reset already.
        connection.close()
        raise NobodyListensError from None


def _is_free(port: int) -> bool:
    """Says whether nothing on this machine listens on `port`, without connecting to it."""
    for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
        try:
            with socket.socket(family) as probe:
                probe.bind((address, port))
        except OSError as error:
            if error.errno in (errno.EADDRINUSE, errno.EACCES):
                return False
    return True


async def _addresses_of(destination: Destination) -> list[Address]:
    if address := destination.address:
        return [address]
    found = await anyio.getaddrinfo(destination.host, destination.port, type=socket.SOCK_STREAM)
    return [ip_address(socket_address[0]) for *_, socket_address in found]


def _is_local(address: Address) -> bool:
    """Says whether `address` is one of this machine's, which are those that a socket can be bound to."""
    if address.is_loopback or address.is_unspecified:
        return True
    try:
        with socket.socket(socket.AF_INET6 if address.version == 6 else socket.AF_INET) as probe:
            probe.bind((str(address), 0))
    except OSError:
        return False
    return True
