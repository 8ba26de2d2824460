"""Connects a run to its proxy on Linux, in one way for a network namespace and in another under Landlock."""

import _socket
import fcntl
import os
import sys
from struct import pack, unpack, unpack_from

assert sys.platform == "linux"

_LOOPBACK = "127.0.0.1"
_BACKLOG = 512
_SIZE_OF_A_DESCRIPTOR = 4

# linux/seccomp.h
_IOCTL_NOTIF_RECV = 0xC0502100
_IOCTL_NOTIF_SEND = 0xC0182101
_IOCTL_NOTIF_ADDFD = 0x40182103
_NOTIFICATION_BYTES = 80
_SYS_SOCKET_BY_MACHINE = {"x86_64": 41, "aarch64": 198}
_ENETUNREACH = 101


def send_descriptor(channel: _socket.socket, descriptor: int | None) -> None:
    attachment = [] if descriptor is None else [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, pack("i", descriptor))]
    channel.sendmsg([b"."], attachment)


def receive_descriptor(channel: _socket.socket) -> int | None:
    _message, attachments, _flags, _address = channel.recvmsg(1, _socket.CMSG_LEN(_SIZE_OF_A_DESCRIPTOR))
    for _level, _kind, data in attachments:
        return int(unpack("i", data)[0])
    return None


def hand_over_listener(channel_descriptor: int, port: int) -> _socket.socket:
    """Listens on `port` in this namespace, and leaves the accepting to the server. Returns the channel to it."""
    os.set_inheritable(channel_descriptor, False)
    channel = _socket.socket(fileno=channel_descriptor)
    listener = _socket.socket()
    listener.bind((_LOOPBACK, port))
    listener.listen(_BACKLOG)
    send_descriptor(channel, listener.fileno())
    listener.close()
    return channel


def connect_on_request(channel: _socket.socket) -> None:
    """Gives the server a connection to each port of this namespace that it asks for, if something listens there."""
    try:
        while request := channel.recv(2):
            connection = _connect_locally(int.from_bytes(request))
            send_descriptor(channel, connection.fileno() if connection else None)
            if connection:
                connection.close()
    except OSError:  # The server has closed the proxy.
        return


def _connect_locally(port: int) -> _socket.socket | None:
    for family, address in ((_socket.AF_INET, _LOOPBACK), (_socket.AF_INET6, "::1")):
        try:
            connection = _socket.socket(family)
        except OSError:
            continue
        if connection.connect_ex((address, port)) == 0:
            return connection
        connection.close()
    return None


def supervise(channel: _socket.socket, port: int) -> None:
    """Answers the calls that the seccomp filter passes on, whose descriptor arrives through `channel`.

    The kernel never carries out one of them. `socket` gets a socket that is connected to the proxy already, and so can
    neither listen nor be connected elsewhere. `connect` is told that it worked if it names the proxy. So code gains
    nothing by changing an address after it was read.
    """
    notifications = receive_descriptor(channel)
    if notifications is None:
        return
    sys_socket = _SYS_SOCKET_BY_MACHINE[os.uname().machine]
    proxy_address = pack("H", _socket.AF_INET) + pack("!H", port) + _socket.inet_aton(_LOOPBACK)
    while True:
        notification = bytearray(_NOTIFICATION_BYTES)
        try:
            fcntl.ioctl(notifications, _IOCTL_NOTIF_RECV, notification)
        except OSError:  # The caller was interrupted, or has died.
            continue
        # It is a `struct seccomp_notif`, of whose call only the number and the second argument matter.
        call_id, pid, number, second_argument = unpack_from("=QI4xi12x8xQ", notification)
        value = error = 0
        try:
            if number == sys_socket:
                value = _give_socket(notifications, call_id, port=port, flags=second_argument)
            elif _read_memory(pid, at=second_argument, size=len(proxy_address)) != proxy_address:
                error = _ENETUNREACH
        except (OSError, OverflowError) as failure:
            error = getattr(failure, "errno", None) or _ENETUNREACH
        try:
            fcntl.ioctl(notifications, _IOCTL_NOTIF_SEND, pack("=QqiI", call_id, value, -error, 0))
        except OSError:
            continue


def _give_socket(notifications: int, call_id: int, *, port: int, flags: int) -> int:
    """Puts a connection to the proxy among the caller's descriptors, and returns its number there."""
    connection = _socket.socket()
    try:
        connection.connect((_LOOPBACK, port))
        connection.setblocking(not flags & _socket.SOCK_NONBLOCK)
        close_on_exec = os.O_CLOEXEC if flags & _socket.SOCK_CLOEXEC else 0
        request = bytearray(pack("=QIIII", call_id, 0, connection.fileno(), 0, close_on_exec))
        return int(fcntl.ioctl(notifications, _IOCTL_NOTIF_ADDFD, request))
    finally:
        connection.close()


def _read_memory(pid: int, *, at: int, size: int) -> bytes:
    descriptor = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
    try:
        return os.pread(descriptor, size, at)
    finally:
        os.close(descriptor)
