"""Opens and inspects ports of this machine, and accepts the connections that arrive at them."""

import errno
import logging
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio
from anyio.abc import SocketListener, SocketStream

from skill_mcp_server.core import limits
from skill_mcp_server.core.destinations import Address

logger = logging.getLogger(__name__)

PROXY_PORT = 61080
"""It lies above the ports that programs choose."""

_RETRY_SECONDS = 0.1


def listen_preferably_on(port: int) -> socket.socket:
    """Listens on that port of 127.0.0.1, or on any other if it is taken."""
    if is_free(port):
        with suppress(OSError):
            return socket.create_server(("127.0.0.1", port))
    return socket.create_server(("127.0.0.1", 0))


def port_of(listener: socket.socket) -> int:
    return int(listener.getsockname()[1])


def is_free(port: int) -> bool:
    """Says whether nothing on this machine listens on `port`, without connecting to it."""
    # macOS lets a socket have 127.0.0.1 while another listens on every address, so each is tried.
    for address in ("127.0.0.1", "0.0.0.0", "::1", "::"):
        if _bind_error(address, port) in (errno.EADDRINUSE, errno.EACCES):
            return False
    return True


def is_local(address: Address) -> bool:
    """Says whether `address` is one of this machine's, which are those that a socket can be bound to."""
    return address.is_loopback or address.is_unspecified or _bind_error(str(address), 0) is None


async def accept_all(listening: socket.socket, serve: Callable[[SocketStream], Awaitable[None]]) -> None:
    """Serves each connection, until it is cancelled. A failure ends only its own connection."""
    room = anyio.Semaphore(limits.RUN_CONNECTIONS)

    async def serve_one(stream: SocketStream) -> None:
        try:
            async with stream:
                await serve(stream)
        except Exception as error:
            logger.warning("A connection of a run failed: %r", error)
        finally:
            room.release()

    async with await SocketListener.from_socket(listening) as listener, anyio.create_task_group() as tasks:
        while True:
            await room.acquire()
            try:
                tasks.start_soon(serve_one, await listener.accept())
            except OSError:  # The server may be out of descriptors for a moment.
                room.release()
                await anyio.sleep(_RETRY_SECONDS)


def _bind_error(address: str, port: int) -> int | None:
    try:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
            if not hasattr(socket, "SO_EXCLUSIVEADDRUSE"):  # On Windows it would share a port that is in use.
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # Closed connections then do not count.
            probe.bind((address, port))
    except OSError as error:
        return error.errno
    return None
