"""Keeps the servers of background jobs within reach of their own skill and its user, and of nobody else."""

from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial

import anyio
from anyio.abc import ByteStream

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.tasks import background_tasks
from skill_mcp_server.sandbox.network.connection import copy_both_ways
from skill_mcp_server.sandbox.network.ports import PROXY_PORT, accept_all, is_free, listen_preferably_on, port_of

Connect = Callable[[int], Awaitable[ByteStream | None]]
"""Returns a connection to the server that one run has on a port, if it has one."""


class Servers:
    """Knows which job listens on which port. An owner is one skill in one caller's workspace."""

    def __init__(self, own_ports: set[int]) -> None:
        self._own_ports = own_ports
        self._by_owner: dict[Hashable, dict[int, Connect]] = defaultdict(dict)
        self._reserved: list[tuple[int, Hashable]] = []

    def of(self, owner: Hashable) -> Mapping[int, Connect]:
        """Returns the owner's servers by their ports. It follows later changes."""
        return self._by_owner[owner]

    def check_free(self, owner: Hashable, port: int, *, is_private: bool) -> None:
        """Raises an error if a run cannot have the port. A private one is in a network of the run's own."""
        if port in self._by_owner[owner]:
            raise Error(f"A job of this skill has port {port} already. Use it, cancel it, or choose another port.")
        is_reserved = port == PROXY_PORT or any(port == each and owner != other for each, other in self._reserved)
        is_in_use = not is_private and (port in self._own_ports or not is_free(port))
        if is_reserved or is_in_use:
            raise Error(f"Port {port} is in use on this machine, or is reserved. Choose another.")

    @contextmanager
    def reserving(self, owner: Hashable, port: int) -> Iterator[None]:
        """Keeps other owners' jobs off a port while the block lasts."""
        self._reserved.append((port, owner))
        try:
            yield
        finally:
            self._reserved.remove((port, owner))

    @asynccontextmanager
    async def publish(
        self, owner: Hashable, port: int, connect: Connect, *, is_private: bool, for_user: bool
    ) -> AsyncIterator[int | None]:
        """Makes a job's server reachable while the block lasts. Yields its port on this machine, if it has one."""
        self.check_free(owner, port, is_private=is_private)
        async with AsyncExitStack() as stack:
            self._by_owner[owner][port] = connect
            stack.callback(self._by_owner[owner].pop, port)
            outer_port = None if is_private else port
            if is_private and for_user:
                listener = stack.enter_context(listen_preferably_on(port))
                outer_port = port_of(listener)
                tasks = await stack.enter_async_context(background_tasks())
                tasks.start_soon(accept_all, listener, partial(forward, connect=connect, port=port))
            if outer_port:  # A skill that was granted all of localhost does not get this port.
                self._own_ports.add(outer_port)
                stack.callback(self._own_ports.discard, outer_port)
            yield outer_port


async def forward(client: ByteStream, *, connect: Connect, port: int) -> None:
    """Joins `client` to a job's server, or leaves it unanswered if that does not listen."""
    if server := await connect(port):
        try:
            await copy_both_ways(client, server)
        finally:
            await anyio.aclose_forcefully(server)
