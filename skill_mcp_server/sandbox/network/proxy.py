"""Gives each run a proxy of its own, so that every connection and refusal belongs to one skill and one caller."""

import logging
import socket
import sys
import zlib
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import anyio
from anyio.abc import ByteStream, SocketStream, TaskGroup

from skill_mcp_server.core.destinations import Address, Destination, HostRule
from skill_mcp_server.core.open_files import raise_limit_on_open_files
from skill_mcp_server.core.service import Service
from skill_mcp_server.sandbox.network.connection import NobodyListensError, Route, carry
from skill_mcp_server.sandbox.network.decision import Access, RefusedError
from skill_mcp_server.sandbox.network.dialling import dial_out
from skill_mcp_server.sandbox.network.operator_proxy import has_operator_proxy
from skill_mcp_server.sandbox.network.ports import (
    PROXY_PORT,
    accept_all,
    is_free,
    is_local,
    listen_preferably_on,
    port_of,
)
from skill_mcp_server.sandbox.network.servers import Connect, Servers, forward
from skill_mcp_server.sandbox.policy import Carries, ProxyEndpoint, Sandbox, Unconfined

if sys.platform != "win32":
    from skill_mcp_server.sandbox.network.channel import Channel

logger = logging.getLogger(__name__)

# Installers keep their caches by an index's address, so a skill's proxy has the same port each time if it can.
_PORTS_TO_SHARE = 900
_MOST_REFUSALS = 20


class Traffic(NamedTuple):
    """Says what code asked a proxy for."""

    was_used: bool
    refusals: tuple[RefusedError, ...]
    found_no_server: bool
    """Whether nothing listened on the port of localhost that it tried last."""


class Proxies:
    """Opens the proxies of runs. `own_ports` holds every port that the server listens on."""

    def __init__(self, tasks: TaskGroup, own_ports: set[int]) -> None:
        self._tasks = tasks
        self._own_ports = own_ports
        self.servers = Servers(own_ports)

    def open(
        self,
        sandbox: Sandbox,
        *,
        owner: Path,
        rules: tuple[HostRule, ...],
        whole_network: bool,
        service: Service,
        listens_on: int | None = None,
    ) -> "Proxy":
        """Returns a proxy, which has to be closed. `owner` is the private folder of the run's skill."""
        raise_limit_on_open_files()  # Each connection of a run takes two.
        carries: Carries = "everything"
        if whole_network or sandbox.name == Unconfined.name:
            carries = "remote hosts" if has_operator_proxy() else "nothing"
        has_own_network = sandbox.has_own_network and carries == "everything"
        if listens_on:
            self.servers.check_free(owner, listens_on, is_private=has_own_network)
        proxy = Proxy(
            Access(rules=rules, everything=carries == "remote hosts", is_own_port=self._is_own_port),
            carries=carries,
            launcher_listens=sandbox.launcher_listens and carries == "everything",
            usual_port=PROXY_PORT + zlib.crc32(bytes(owner)) % _PORTS_TO_SHARE,
            own_ports=None if has_own_network else self._own_ports,
            servers=self.servers.of(owner),
            listens_on=listens_on,
        )
        if carries == "everything" and not sandbox.launcher_listens:
            # Such a sandbox lets the run reach whatever has these ports, so no other skill's job may take one.
            for port in filter(None, (listens_on, *proxy.endpoint.server_ports)):
                proxy.hold(self.servers.reserving(owner, port))
        self._tasks.start_soon(proxy.serve, service)
        return proxy

    def _is_own_port(self, address: Address, port: int) -> bool:
        return port in self._own_ports and is_local(address)


class Proxy:
    """Accepts the connections of one run or worker, and remembers what it refused.

    It adds its ports to `own_ports`, which is None if they lie in a network of the run's own.
    """

    def __init__(
        self,
        access: Access,
        *,
        carries: Carries,
        launcher_listens: bool,
        usual_port: int,
        own_ports: set[int] | None,
        servers: Mapping[int, Connect],
        listens_on: int | None,
    ) -> None:
        self.listens_on = listens_on
        """The port that the call has named for the run's own server."""
        self.has_own_network = own_ports is None
        self._access = access
        self._own_ports = own_ports
        self._servers = servers
        self._scope = anyio.CancelScope()
        self._sockets = ExitStack()
        self._was_used = False
        self._found_no_server = False
        self._refusals: list[RefusedError] = []
        if sys.platform != "win32" and launcher_listens:
            channel = self._sockets.enter_context(closing(Channel()))
            self._entrance: socket.socket | Channel = channel
            self.endpoint = ProxyEndpoint(PROXY_PORT, channel=channel.descriptor, server_ports=tuple(servers))
        else:
            self._entrance = self._keep(listen_preferably_on(usual_port))
            self.endpoint = ProxyEndpoint(port_of(self._entrance), carries=carries, server_ports=tuple(servers))

    @cached_property
    def _has_operator_proxy(self) -> bool:
        """Most machines have none, and then no connection has to wait for a thread to look it up."""
        return has_operator_proxy()

    def take_traffic(self) -> Traffic:
        """Returns what was asked for since the last time."""
        traffic = Traffic(self._was_used, tuple(self._refusals), self._found_no_server)
        self._was_used, self._refusals, self._found_no_server = False, [], False
        return traffic

    def hold(self, reservation: AbstractContextManager[None]) -> None:
        """Keeps a reservation until the proxy is closed."""
        self._sockets.enter_context(reservation)

    def close(self) -> None:
        self._scope.cancel()

    async def serve(self, service: Service) -> None:
        """Runs until it is closed. It raises nothing, because it runs in the server's own task group."""
        with self._sockets, self._scope:
            try:
                own_listener, listeners_for_jobs = await self._listeners()
                serve_proxy = partial(carry, dial=self._dial, service=service, port=self.endpoint.port)
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(accept_all, own_listener, serve_proxy)
                    for port, listener in listeners_for_jobs.items():
                        serve_job = partial(forward, connect=self._connect_to_job, port=port)
                        tasks.start_soon(accept_all, listener, serve_job)
            except Exception as error:
                logger.error("The proxy of a run failed", exc_info=error)

    async def connect_to_own_server(self, port: int) -> ByteStream | None:
        """Returns a connection to the run's server. Without a launcher to ask, the port must be known to be its."""
        if isinstance(self._entrance, socket.socket):
            with suppress(OSError):
                return await anyio.connect_tcp("localhost", port)
        elif connection := await self._entrance.connect(port):
            try:
                return await SocketStream.from_socket(connection)
            except ValueError:  # It has been reset already.
                connection.close()
        return None

    async def _listeners(self) -> tuple[socket.socket, dict[int, socket.socket]]:
        """Returns the proxy's own listener and, by their ports, any that stand for the servers of the skill's jobs."""
        if isinstance(self._entrance, socket.socket):
            return self._entrance, {}
        ports = self.endpoint.server_ports
        own, *for_jobs = [self._keep(each) for each in await self._entrance.listeners(1 + len(ports))]
        return own, dict(zip(ports, for_jobs, strict=False))

    def _keep(self, listener: socket.socket) -> socket.socket:
        """Counts a listener among the server's own until the proxy is closed, and then closes it too."""
        self._sockets.enter_context(listener)
        if self._own_ports is not None:
            self._own_ports.add(port_of(listener))
            self._sockets.callback(self._own_ports.discard, port_of(listener))
        return listener

    async def _connect_to_job(self, port: int) -> ByteStream | None:
        connect = self._servers.get(port)
        return await connect(port) if connect else None

    async def _dial_locally(self, destination: Destination) -> ByteStream | None:
        """To code, localhost first means the servers that it or its skill's jobs have started."""
        port = destination.port
        if port in self._servers or port == self.listens_on:
            connect = self._servers.get(port, self.connect_to_own_server)
            if server := await connect(port):
                return server
            raise NobodyListensError
        if not isinstance(self._entrance, socket.socket):
            if server := await self.connect_to_own_server(port):
                return server
            if not self._access.covers(destination) and is_free(port):
                raise NobodyListensError
        return None

    async def _dial(self, destination: Destination, scheme: str) -> Route:
        self._was_used = True
        if destination.is_this_machine:
            try:
                server = await self._dial_locally(destination)
            except NobodyListensError:
                self._found_no_server = True
                raise
            if server:
                self._found_no_server = False
                self._refusals = [each for each in self._refusals if each.destination != destination]
                return Route(server)
        try:
            return await dial_out(destination, scheme, self._access, may_use_proxy=self._has_operator_proxy)
        except RefusedError as refusal:
            if refusal not in self._refusals and len(self._refusals) < _MOST_REFUSALS:
                self._refusals.append(refusal)
            raise
