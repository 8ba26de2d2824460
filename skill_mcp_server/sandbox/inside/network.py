"""Gives the server the sockets by which it reaches a run on Linux. `network/channel.py` is the other end."""

import _socket
import os
import sys
from struct import pack, unpack

assert sys.platform == "linux"

TYPE_CHECKING = False  # Every run would pay for importing `typing`.
if TYPE_CHECKING:
    from collections.abc import Callable

LOOPBACK = "127.0.0.1"
_BACKLOG = 512
_SIZE_OF_A_DESCRIPTOR = 4


def send_descriptor(channel: _socket.socket, descriptor: int | None) -> None:
    attachment = [] if descriptor is None else [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, pack("i", descriptor))]
    channel.sendmsg([b"."], attachment)


def receive_descriptor(channel: _socket.socket) -> int | None:
    _message, attachments, _flags, _address = channel.recvmsg(1, _socket.CMSG_LEN(_SIZE_OF_A_DESCRIPTOR))
    for _level, _kind, data in attachments:
        return int(unpack("i", data)[0])
    return None


def open_channel(descriptor: int) -> _socket.socket:
    os.set_inheritable(descriptor, False)
    return _socket.socket(fileno=descriptor)


def hand_over_listener(channel: _socket.socket, port: int) -> int:
    """Listens on `port`, or on any if that is 0, and leaves the accepting to the server. Returns the port."""
    listener = _socket.socket()
    listener.bind((LOOPBACK, port))
    listener.listen(_BACKLOG)
    _address, port = listener.getsockname()
    send_descriptor(channel, listener.fileno())
    listener.close()
    return int(port)


def connect_on_request(channel: _socket.socket, is_own: "Callable[[int], bool]") -> None:
    """Gives the server a connection to each port that it asks for, if the run itself listens there."""
    try:
        while request := channel.recv(2):
            port = int.from_bytes(request)
            connection = _connect_locally(port) if is_own(port) else None
            send_descriptor(channel, connection.fileno() if connection else None)
            if connection:
                connection.close()
    except OSError:  # The server has closed the proxy.
        return


def _connect_locally(port: int) -> _socket.socket | None:
    for family, address in ((_socket.AF_INET, LOOPBACK), (_socket.AF_INET6, "::1")):
        try:
            connection = _socket.socket(family)
        except OSError:
            continue
        if connection.connect_ex((address, port)) == 0:
            return connection
        connection.close()
    return None
