"""Opens the connections that a proxy has been asked for, as far as they are allowed."""

import socket
from contextlib import suppress
from ipaddress import ip_address

import anyio
from anyio.to_thread import run_sync

from skill_mcp_server.core.destinations import Address, Destination
from skill_mcp_server.sandbox.network.connection import Route
from skill_mcp_server.sandbox.network.decision import Access
from skill_mcp_server.sandbox.network.operator_proxy import operator_proxy_for

_SECONDS_FOR_AN_ADDRESS = 5


async def dial_out(destination: Destination, scheme: str, access: Access, *, may_use_proxy: bool) -> Route:
    """Connects to the destination, or to the operator's proxy. Raises `RefusedError` if `access` does not allow it."""
    access.check_name(destination)
    if may_use_proxy:
        through = await run_sync(lambda: operator_proxy_for(destination, scheme=scheme), abandon_on_cancel=True)
        if through:  # Behind one, names often cannot be looked up here, so it decides which addresses are allowed.
            return Route(await through.connect(), through)

    *others, last = access.usable(destination, await _addresses_of(destination))
    # It connects to the very address that was checked, because the name could lead elsewhere a moment later.
    for address in others:
        with anyio.move_on_after(_SECONDS_FOR_AN_ADDRESS), suppress(OSError):
            return Route(await anyio.connect_tcp(address, destination.port))
    return Route(await anyio.connect_tcp(last, destination.port))


async def _addresses_of(destination: Destination) -> list[Address]:
    if address := destination.address:
        return [address]
    found = await anyio.getaddrinfo(destination.host, destination.port, type=socket.SOCK_STREAM)
    return [ip_address(socket_address[0]) for *_, socket_address in found]
