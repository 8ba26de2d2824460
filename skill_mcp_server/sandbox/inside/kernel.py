"""Linux's own means of confinement, which need nothing installed: Landlock for files, seccomp for sockets.

The numbers are those of linux/landlock.h, linux/seccomp.h, linux/prctl.h and each architecture's unistd.h.
"""

import ctypes
import errno
import os
import stat
import struct
import sys

assert sys.platform == "linux"

_libc = ctypes.CDLL(None, use_errno=True)

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_SET_SECCOMP, _SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS = 22, 36, 38

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _REMOVE_FILE = 1 << 0, 1 << 1, 1 << 2, 1 << 3, 1 << 5
_MAKE_CHAR, _MAKE_REGULAR, _MAKE_SOCKET, _MAKE_BLOCK, _TRUNCATE = 1 << 6, 1 << 8, 1 << 9, 1 << 11, 1 << 14
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
# Each of the first versions added rights: moving between folders in the second, truncating in the third.
_KNOWN_RIGHTS = {1: (1 << 13) - 1, 2: (1 << 14) - 1, 3: (1 << 15) - 1}
_SCOPES_VERSION, _SCOPES = 6, 0b11  # Abstract sockets and signals stay inside the sandbox.
_RIGHTS = {
    "list": _READ_DIR,
    "read": _EXECUTE | _READ_FILE | _READ_DIR,
    "write": _KNOWN_RIGHTS[3] & ~(_MAKE_CHAR | _MAKE_BLOCK),
    "shared-memory": _READ_FILE | _WRITE_FILE | _TRUNCATE | _MAKE_REGULAR | _REMOVE_FILE,
    "make-sockets": _MAKE_SOCKET,
}

_CALL_NAMES = "socket socketpair connect truncate prlimit capset io_uring_setup add_key request_key keyctl bpf shmat"
_ARCHITECTURES = {
    "x86_64": (0xC000003E, (41, 53, 42, 76, 302, 126, 425, 248, 249, 250, 321, 30)),
    "aarch64": (0xC00000B7, (198, 199, 203, 45, 261, 91, 425, 217, 218, 219, 280, 196)),
}
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW, _DENY = (_RETURN, 0, 0, 0x7FFF0000), (_RETURN, 0, 0, 0x00050000 | errno.EPERM)
_X32_CALLS = 0x40000000
_UNIX, _INET, _INET6, _NETLINK, _STREAM, _SEQPACKET = 1, 2, 10, 16, 1, 5

_Instruction = tuple[int, int, int, int]


def adopt_orphans() -> None:
    _checked(_libc.prctl(_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0))))


def confine(rules: list[tuple[bytes, str]], *, net: bool) -> None:
    """Irrevocably, for this process and all that it starts."""
    architecture, numbers = _ARCHITECTURES[os.uname().machine]
    calls = dict(zip(_CALL_NAMES.split(), numbers, strict=True))
    version = _call(_CREATE_RULESET, None, 0, 1)
    _checked(_libc.prctl(_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    _restrict_files(rules, version)
    _call(calls["capset"], struct.pack("Ii", 0x20080522, 0), bytes(24))  # Root gives up its capabilities.
    instructions = _filter(architecture, calls, net=net, guards_truncate=version >= 3)
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in instructions))
    header = struct.pack("HP", len(instructions), ctypes.addressof(program))
    _checked(_libc.prctl(_SET_SECCOMP, ctypes.c_ulong(2), header))


def _restrict_files(rules: list[tuple[bytes, str]], version: int) -> None:
    known = _KNOWN_RIGHTS[min(version, 3)]
    handled = struct.pack("QQQ", known, 0, _SCOPES) if version >= _SCOPES_VERSION else struct.pack("Q", known)
    ruleset = _call(_CREATE_RULESET, handled, len(handled), 0)
    for path, access in rules:
        try:
            descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            continue
        mode = os.fstat(descriptor).st_mode
        rights = _RIGHTS[access] & known & (known if stat.S_ISDIR(mode) else _FILE_RIGHTS)
        if rights and not stat.S_ISLNK(mode):
            _call(_ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
        os.close(descriptor)
    _call(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _filter(architecture: int, calls: dict[str, int], *, net: bool, guards_truncate: bool) -> list[_Instruction]:
    """A filter cannot see an address, so a program gets `connect` or Unix sockets, never both."""
    # A datagram socket could send to an address without connecting.
    connected_only = [_argument(1), (_AND, 0, 0, 0xF), *_one_of(_STREAM, _SEQPACKET)]
    if net:
        rules = {"socket": [_argument(0), *_one_of(_INET, _INET6, _NETLINK)]}
    else:
        rules = {"socket": [_argument(0), (_IF_EQUAL, 1, 0, _UNIX), _DENY, *connected_only], "connect": [_DENY]}
    rules["socketpair"] = connected_only
    rules["prlimit"] = [_argument(0), *_one_of(0)]
    for name in ("io_uring_setup", "add_key", "request_key", "keyctl", "bpf", "shmat"):
        rules[name] = [_DENY]
    if not guards_truncate:
        rules["truncate"] = [_DENY]

    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), _DENY]
    program += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, _X32_CALLS), _DENY]
    for name, rule in rules.items():
        program += [(_IF_EQUAL, 0, len(rule), calls[name]), *rule]
    return [*program, _ALLOW]


def _argument(index: int) -> _Instruction:
    return _LOAD, 0, 0, 16 + 8 * index


def _one_of(*values: int) -> list[_Instruction]:
    return [*((_IF_EQUAL, len(values) - index, 0, value) for index, value in enumerate(values)), _DENY, _ALLOW]


def _call(number: int, *arguments: int | bytes | None) -> int:
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in (number, *arguments))
    return _checked(_libc.syscall(*words))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), f"the kernel refused to confine it: {os.strerror(ctypes.get_errno())}")
    return result
