"""Reaches into a sandbox that has a network of its own. `inside/network.py` is the other end."""

import socket
import sys

import anyio

assert sys.platform != "win32"


class Namespace:
    """Gets sockets from the launcher. A socket stays in the network that it was made in, so no byte is copied twice."""

    def __init__(self) -> None:
        self._own_end, self._launchers_end = socket.socketpair()
        self._own_end.setblocking(False)
        self._turn = anyio.Lock()

    @property
    def descriptor(self) -> int:
        """Returns the end that the launcher is given."""
        return self._launchers_end.fileno()

    async def listener(self) -> socket.socket | None:
        """Returns the socket that code connects to, which the launcher sends first."""
        return await self._receive()

    async def connect(self, port: int) -> socket.socket | None:
        """Returns a connection to a server that the run itself has on `port`, if there is one."""
        async with self._turn:
            self._own_end.send(port.to_bytes(2))
            return await self._receive()

    def close(self) -> None:
        self._own_end.close()
        self._launchers_end.close()

    async def _receive(self) -> socket.socket | None:
        await anyio.wait_readable(self._own_end)
        _message, descriptors, _flags, _address = socket.recv_fds(self._own_end, 1, maxfds=1)
        if not descriptors:
            return None
        received = socket.socket(fileno=descriptors[0])
        received.set_inheritable(False)
        return received
