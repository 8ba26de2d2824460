"""Reaches into a run whose launcher looks after its localhost. `inside/network.py` is the other end."""

import socket
import sys

import anyio

assert sys.platform != "win32"


class Channel:
    """Gets sockets from the launcher. A socket stays in the network that it was made in, so no byte is copied twice."""

    def __init__(self) -> None:
        self._own_end, self._launchers_end = socket.socketpair()
        self._own_end.setblocking(False)
        self._turn = anyio.Lock()
        self._unanswered = 0

    @property
    def descriptor(self) -> int:
        """Returns the end that the launcher is given."""
        return self._launchers_end.fileno()

    async def listeners(self, count: int) -> list[socket.socket]:
        """Returns the sockets that code connects to, which the launcher sends first."""
        async with self._turn:
            received = [await self._receive() for _ in range(count)]
        return [listener for listener in received if listener]

    async def connect(self, port: int) -> socket.socket | None:
        """Returns a connection to a server that the run itself has on `port`, if there is one."""
        async with self._turn:
            try:
                self._own_end.send(port.to_bytes(2))
                self._unanswered += 1
                while True:
                    connection = await self._receive()
                    self._unanswered -= 1
                    if not self._unanswered:
                        return connection
                    if connection:  # Whoever asked for this one was cancelled.
                        connection.close()
            except (OSError, anyio.ClosedResourceError):  # The run has ended.
                return None

    def close(self) -> None:
        anyio.notify_closing(self._own_end)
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
