"""Makes and connects the TCP sockets of a run under Landlock, which has no network of its own.

Code gets sockets that are tied to the loopback device, and may listen on them. The kernel never carries out its
`connect`: the supervisor reads the address, and connects its own copy of the socket. So code gains nothing by changing
an address after it was read.
"""

import _socket
import _thread
import errno
import fcntl
import os
import sys
from struct import pack, unpack_from

from . import kernel, network

assert sys.platform == "linux"

# linux/seccomp.h
_IOCTL_NOTIF_RECV = 0xC0502100
_IOCTL_NOTIF_SEND = 0xC0182101
_IOCTL_NOTIF_ADDFD = 0x40182103
_NOTIFICATION_BYTES = 80
_FLAG_CONTINUE = 1

_SIZE_OF_SOCKADDR_IN6 = 28
_LISTENING = "0A"  # A socket's state in /proc/net/tcp.
_MAPPED_LOOPBACK = f"::ffff:{network.LOOPBACK}"
_THIS_MACHINE = (network.LOOPBACK, "0.0.0.0", "::1", "::", _MAPPED_LOOPBACK)
# Nothing tells the supervisor when code closes a socket that it never used, so the oldest copies are dropped.
_MOST_UNUSED = 512


class Supervisor:
    """Answers the calls that the seccomp filter passes on. `real_ports` says where the server's ports really are."""

    def __init__(self, real_ports: dict[int, int]) -> None:
        self._real_ports = real_ports
        self._notifications = -1
        self._unused: dict[int, _socket.socket] = {}
        """A copy of each socket that is neither connected nor listening, by its inode."""
        self._makers: dict[int, int] = {}
        """The process that asked for each of those."""
        self._listeners: set[int] = set()
        """The inode of each socket on which code has listened."""

    def is_own(self, port: int) -> bool:
        """Says whether the run listens on `port`, and nothing else does at any address."""
        inodes = _listeners_on(port) if self._listeners else set()
        return bool(inodes) and inodes <= self._listeners

    def serve(self, channel: _socket.socket) -> None:
        """Answers for as long as the run lasts. The filter's descriptor arrives through `channel`."""
        notifications = network.receive_descriptor(channel)
        if notifications is None:
            return
        self._notifications = notifications
        while True:
            notification = bytearray(_NOTIFICATION_BYTES)
            try:
                fcntl.ioctl(notifications, _IOCTL_NOTIF_RECV, notification)
            except OSError:  # The caller was interrupted, or has died.
                continue
            # It is a `struct seccomp_notif`, of whose call the number and the first three arguments matter.
            call_id, pid, number, first, second, third = unpack_from("=QI4xi12xi4xQI", notification)
            try:
                if number == kernel.syscall_number("socket"):
                    self._drop_closed_copies()
                    self._answer(call_id, value=self._give_socket(call_id, pid, family=first, flags=second))
                elif number == kernel.syscall_number("listen"):
                    self._note_listener(_inode_of(pid, first))
                    self._answer(call_id, flags=_FLAG_CONTINUE)
                else:
                    address = _read_memory(pid, at=second, size=min(third, _SIZE_OF_SOCKADDR_IN6))
                    self._connect(call_id, _inode_of(pid, first), address)
            except (OSError, OverflowError) as failure:
                self._answer(call_id, error=getattr(failure, "errno", None) or errno.ENETUNREACH)

    def _answer(self, call_id: int, *, value: int = 0, error: int = 0, flags: int = 0) -> None:
        try:
            fcntl.ioctl(self._notifications, _IOCTL_NOTIF_SEND, pack("=QqiI", call_id, value, -error, flags))
        except OSError:  # The caller has died.
            return

    def _give_socket(self, call_id: int, pid: int, *, family: int, flags: int) -> int:
        """Puts a new socket among the caller's descriptors, and returns its number there."""
        new = _socket.socket(family)
        new.setsockopt(_socket.SOL_SOCKET, _socket.SO_BINDTODEVICE, b"lo")  # Undoing this takes a capability.
        os.set_blocking(new.fileno(), not flags & _socket.SOCK_NONBLOCK)
        if len(self._unused) == _MOST_UNUSED:
            self._take(next(iter(self._unused))).close()
        inode = os.fstat(new.fileno()).st_ino
        self._unused[inode], self._makers[inode] = new, pid
        close_on_exec = os.O_CLOEXEC if flags & _socket.SOCK_CLOEXEC else 0
        request = bytearray(pack("=QIIII", call_id, 0, new.fileno(), 0, close_on_exec))
        return int(fcntl.ioctl(self._notifications, _IOCTL_NOTIF_ADDFD, request))

    def _take(self, inode: int) -> _socket.socket:
        del self._makers[inode]
        return self._unused.pop(inode)

    def _drop_closed_copies(self) -> None:
        """Code finds a free port by binding a socket and closing it. The copy would keep that port."""
        for inode, copy in list(self._unused.items()):
            if copy.getsockname()[1] and not _has_socket(self._makers[inode], inode):
                self._take(inode).close()

    def _note_listener(self, inode: int) -> None:
        if copy := self._unused.get(inode):
            if _listeners_on(copy.getsockname()[1]) - self._listeners:  # At ::1 it could pose as one on 127.0.0.1.
                raise OSError(errno.EADDRINUSE, "")
            self._listeners.add(inode)
            self._take(inode).close()

    def _connect(self, call_id: int, inode: int, address: bytes) -> None:
        copy = self._unused.get(inode)
        if copy is None:  # It is a Unix socket, or was connected before.
            raise OSError(errno.EISCONN if _is_internet(address) else errno.EPERM, "")
        host, port = _host_and_port(address)
        if port in self._real_ports:
            host = network.LOOPBACK if copy.family == _socket.AF_INET else _MAPPED_LOOPBACK
            port = self._real_ports[port]
        elif not self.is_own(port):
            raise OSError(errno.ECONNREFUSED, "")
        self._take(inode)

        def connect() -> None:
            error = copy.connect_ex((host, port))
            copy.close()
            self._answer(call_id, error=error)

        _thread.start_new_thread(connect, ())  # It blocks while the listener's queue is full.


def _is_internet(address: bytes) -> bool:
    return int.from_bytes(address[:2], sys.byteorder) in (_socket.AF_INET, _socket.AF_INET6)


def _host_and_port(address: bytes) -> tuple[str, int]:
    """Reads a `struct sockaddr_in` or `sockaddr_in6`, and raises an error unless it names this machine."""
    family = int.from_bytes(address[:2], sys.byteorder)
    try:
        host = _socket.inet_ntop(family, address[4:8] if family == _socket.AF_INET else address[8:24])
    except ValueError:
        raise OSError(errno.EINVAL, "") from None
    if host not in _THIS_MACHINE:
        raise OSError(errno.ENETUNREACH, "")
    return host, int.from_bytes(address[2:4])


def _listeners_on(port: int) -> set[int]:
    """Returns the inodes of all the machine's sockets that listen on `port`."""
    inodes = set()
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        if not os.path.exists(table):
            continue
        with open(table) as lines:
            lines.readline()
            for line in lines:
                _number, local, _remote, state, _queues, _timer, _retries, _user, _probes, inode, *_ = line.split()
                if state != _LISTENING:  # The kernel lists the listeners first.
                    break
                if local.endswith(f":{port:04X}"):
                    inodes.add(int(inode))
    return inodes


def _inode_of(pid: int, descriptor: int) -> int:
    """Returns 0 for a descriptor that is no socket."""
    kind, _, inode = os.readlink(f"/proc/{pid}/fd/{descriptor}").partition(":")
    return int(inode.strip("[]")) if kind == "socket" else 0


def _has_socket(pid: int, inode: int) -> bool:
    try:
        descriptors = os.listdir(f"/proc/{pid}/fd")
    except OSError:
        return False
    for descriptor in descriptors:
        try:
            if _inode_of(pid, int(descriptor)) == inode:
                return True
        except OSError:  # It has just been closed.
            continue
    return False


def _read_memory(pid: int, *, at: int, size: int) -> bytes:
    descriptor = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
    try:
        return os.pread(descriptor, size, at)
    finally:
        os.close(descriptor)
