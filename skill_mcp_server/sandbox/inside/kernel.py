"""Applies Linux's own means of confinement, which need nothing installed: Landlock for files, seccomp for sockets.

Each number has the name that it has in the kernel's headers, some without their prefix.
"""

import ctypes
import errno
import os
import stat
import struct
import sys

assert sys.platform == "linux"

_libc = ctypes.CDLL(None, use_errno=True)

# Each architecture's unistd.h. Calls that were added since Linux 5.1 have the same number on both.
_SYSCALLS_BY_MACHINE = {
    "x86_64": {
        "add_key": 248,
        "bpf": 321,
        "capset": 126,
        "connect": 42,
        "io_uring_setup": 425,
        "keyctl": 250,
        "listen": 50,
        "prlimit64": 302,
        "request_key": 249,
        "seccomp": 317,
        "sendmmsg": 307,
        "sendmsg": 46,
        "sendto": 44,
        "shmat": 30,
        "socket": 41,
        "socketpair": 53,
        "truncate": 76,
    },
    "aarch64": {
        "add_key": 217,
        "bpf": 280,
        "capset": 91,
        "connect": 203,
        "io_uring_setup": 425,
        "keyctl": 219,
        "listen": 201,
        "prlimit64": 261,
        "request_key": 218,
        "seccomp": 277,
        "sendmmsg": 269,
        "sendmsg": 211,
        "sendto": 206,
        "shmat": 196,
        "socket": 198,
        "socketpair": 199,
        "truncate": 45,
    },
}
_SYS_LANDLOCK_CREATE_RULESET = 444
_SYS_LANDLOCK_ADD_RULE = 445
_SYS_LANDLOCK_RESTRICT_SELF = 446
_X32_SYSCALL_BIT = 0x40000000

# linux/audit.h
_AUDIT_ARCH_BY_MACHINE = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}

# linux/prctl.h
_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_NO_NEW_PRIVS = 38

# linux/capability.h
_LINUX_CAPABILITY_VERSION_3 = 0x20080522

# linux/landlock.h
_CREATE_RULESET_VERSION = 1
_RULE_PATH_BENEATH = 1
_SCOPE_ABSTRACT_UNIX_SOCKET = 1 << 0
_SCOPE_SIGNAL = 1 << 1
_EXECUTE = 1 << 0
_WRITE_FILE = 1 << 1
_READ_FILE = 1 << 2
_READ_DIR = 1 << 3
_REMOVE_FILE = 1 << 5
_MAKE_CHAR = 1 << 6
_MAKE_REG = 1 << 8
_MAKE_SOCK = 1 << 9
_MAKE_BLOCK = 1 << 11
_REFER = 1 << 13  # Moving between folders.
_TRUNCATE = 1 << 14

# The version of Landlock that added each feature.
_REFER_SINCE = 2
_TRUNCATE_SINCE = 3
_SCOPES_SINCE = 6

_FIRST_VERSION_RIGHTS = _REFER - 1  # Every bit below that one.
_ALL_RIGHTS = _FIRST_VERSION_RIGHTS | _REFER | _TRUNCATE
_RIGHTS_OF_A_FILE = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_RIGHTS_BY_ACCESS = {
    "list": _READ_DIR,
    "read": _EXECUTE | _READ_FILE | _READ_DIR,
    "write": _ALL_RIGHTS & ~(_MAKE_CHAR | _MAKE_BLOCK),
    "shared-memory": _READ_FILE | _WRITE_FILE | _TRUNCATE | _MAKE_REG | _REMOVE_FILE,
    "make-sockets": _MAKE_SOCK,
}

# linux/seccomp.h
_SECCOMP_SET_MODE_FILTER = 1
_SECCOMP_FILTER_FLAG_NEW_LISTENER = 1 << 3
_SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV = 1 << 5
_SECCOMP_RET_USER_NOTIF = 0x7FC00000
_SECCOMP_RET_ALLOW = 0x7FFF0000
_SECCOMP_RET_ERRNO = 0x00050000
# The offsets in `struct seccomp_data`, which is all that a filter sees of a call.
_SYSCALL_NUMBER = 0
_ARCHITECTURE = 4
_FIRST_ARGUMENT = 16
_SECOND_ARGUMENT = 24
_THIRD_ARGUMENT = 32
_FOURTH_ARGUMENT = 40

# linux/bpf_common.h
_BPF_LD_W_ABS = 0x20
_BPF_ALU_AND_K = 0x54
_BPF_JMP_JEQ_K = 0x15
_BPF_JMP_JGE_K = 0x35
_BPF_RET_K = 0x06

# linux/socket.h and linux/net.h
_AF_UNIX = 1
_AF_INET = 2
_AF_INET6 = 10
_AF_NETLINK = 16
_SOCK_STREAM = 1
_SOCK_SEQPACKET = 5
_SOCK_TYPE_MASK = 0xF
_MSG_FASTOPEN = 0x20000000

_THIS_PROCESS = 0  # As a process id.
_ALWAYS_DENIED = ("io_uring_setup", "add_key", "request_key", "keyctl", "bpf", "shmat")


def syscall_number(name: str) -> int:
    return _SYSCALLS_BY_MACHINE[os.uname().machine][name]


def adopt_orphans() -> None:
    """Makes this process the parent of each descendant whose own parent exits."""
    _turn_on(_PR_SET_CHILD_SUBREAPER)


def confine(rules: list[tuple[bytes, str]], *, net: bool, proxy: bool = False) -> int | None:
    """Confines this process and all that it starts, irrevocably. Each rule is a path and the access to it.

    With `proxy`, it returns the descriptor on which a `Supervisor` has to answer for TCP sockets.
    """
    machine = os.uname().machine
    landlock_version = _syscall(_SYS_LANDLOCK_CREATE_RULESET, None, 0, _CREATE_RULESET_VERSION)
    _turn_on(_PR_SET_NO_NEW_PRIVS)
    _restrict_files(rules, version=landlock_version)
    _drop_capabilities(capset=syscall_number("capset"))
    checks = _checks_by_syscall(net=net, allow_truncate=landlock_version >= _TRUNCATE_SINCE)
    if proxy and not net:
        flags = _SECCOMP_FILTER_FLAG_NEW_LISTENER
        if landlock_version >= _REFER_SINCE:  # Both came with Linux 5.19.
            flags |= _SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV  # A signal then does not interrupt the answer.
        try:
            return _install_filter(machine, checks | _checks_for_a_proxy(), flags=flags)
        except OSError as error:
            # A process can have only one supervisor, and some container runtimes are one. Then there is no network.
            if error.errno != errno.EBUSY:
                raise
    _install_filter(machine, checks, flags=0)
    return None


def _drop_capabilities(*, capset: int) -> None:
    """Makes root give up its capabilities."""
    header = struct.pack("Ii", _LINUX_CAPABILITY_VERSION_3, _THIS_PROCESS)
    empty_sets = bytes(struct.calcsize("QQQ"))  # Effective, permitted and inheritable, of 64 bits each.
    _syscall(capset, header, empty_sets)


def _restrict_files(rules: list[tuple[bytes, str]], *, version: int) -> None:
    known_rights = _FIRST_VERSION_RIGHTS
    if version >= _REFER_SINCE:
        known_rights |= _REFER
    if version >= _TRUNCATE_SINCE:
        known_rights |= _TRUNCATE

    # This is a `struct landlock_ruleset_attr`, which has grown with the versions.
    if version >= _SCOPES_SINCE:
        network_rights = 0
        scopes = _SCOPE_ABSTRACT_UNIX_SOCKET | _SCOPE_SIGNAL  # These stay inside the sandbox.
        attributes = struct.pack("QQQ", known_rights, network_rights, scopes)
    else:
        attributes = struct.pack("Q", known_rights)

    ruleset = _syscall(_SYS_LANDLOCK_CREATE_RULESET, attributes, len(attributes), 0)
    for path, access in rules:
        _add_rule(ruleset, path, rights=_RIGHTS_BY_ACCESS[access] & known_rights)
    _syscall(_SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _add_rule(ruleset: int, path: bytes, *, rights: int) -> None:
    """Allows `rights` on `path` and below, unless it is missing or a link."""
    try:
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except OSError:
        return
    mode = os.fstat(descriptor).st_mode
    if not stat.S_ISDIR(mode):
        rights &= _RIGHTS_OF_A_FILE
    if rights and not stat.S_ISLNK(mode):
        path_beneath = struct.pack("=Qi", rights, descriptor)
        _syscall(_SYS_LANDLOCK_ADD_RULE, ruleset, _RULE_PATH_BENEATH, path_beneath, 0)
    os.close(descriptor)


def _seccomp_filter(machine: str, checks: dict[str, list[bytes]]) -> list[bytes]:
    """Returns the instructions of a BPF program that allows every call for which it has no check."""
    # The numbers of another architecture, or of the x32 ABI, would get past the checks.
    program = [_load(_ARCHITECTURE), *_deny_unless_equal(_AUDIT_ARCH_BY_MACHINE[machine])]
    program += [_load(_SYSCALL_NUMBER), *_deny_if_at_least(_X32_SYSCALL_BIT)]

    syscalls = _SYSCALLS_BY_MACHINE[machine]
    for name, check in checks.items():
        program += _if_equal(syscalls[name], then=check)
    program.append(_allow())
    return program


def _checks_by_syscall(*, net: bool, allow_truncate: bool) -> dict[str, list[bytes]]:
    """Returns the instructions that decide on each restricted call. Every path through them allows or denies."""
    load_family = _load(_FIRST_ARGUMENT)
    load_type = [_load(_SECOND_ARGUMENT), _mask(_SOCK_TYPE_MASK)]
    # A datagram socket could send to an address without connecting.
    allow_connected_types = [*load_type, *_allow_only(_SOCK_STREAM, _SOCK_SEQPACKET)]

    checks = {}
    # A filter cannot see an address, so a program gets `connect` or Unix sockets, never both.
    if net:
        checks["socket"] = [load_family, *_allow_only(_AF_INET, _AF_INET6, _AF_NETLINK)]
    else:
        checks["socket"] = [load_family, *_deny_unless_equal(_AF_UNIX), *allow_connected_types]
        checks["connect"] = [_deny()]
    checks["socketpair"] = allow_connected_types
    checks["prlimit64"] = [_load(_FIRST_ARGUMENT), *_allow_only(_THIS_PROCESS)]
    for name in _ALWAYS_DENIED:
        checks[name] = [_deny()]
    if not allow_truncate:
        checks["truncate"] = [_deny()]
    return checks


def _checks_for_a_proxy() -> dict[str, list[bytes]]:
    """Returns the checks that replace those for no network. They pass TCP on to the supervisor."""
    load_type = [_load(_SECOND_ARGUMENT), _mask(_SOCK_TYPE_MASK)]
    tcp = [*load_type, *_deny_unless_equal(_SOCK_STREAM), _notify()]
    unix = [*_deny_unless_equal(_AF_UNIX), *load_type, *_allow_only(_SOCK_STREAM, _SOCK_SEQPACKET)]
    # With this flag, sending would connect.
    no_fast_open = [_mask(_MSG_FASTOPEN), *_allow_only(0)]
    return {
        "socket": [_load(_FIRST_ARGUMENT), *_if_equal(_AF_INET, then=tcp), *_if_equal(_AF_INET6, then=tcp), *unix],
        "connect": [_notify()],
        "listen": [_notify()],
        "sendto": [_load(_FOURTH_ARGUMENT), *no_fast_open],
        "sendmsg": [_load(_THIRD_ARGUMENT), *no_fast_open],
        "sendmmsg": [_load(_FOURTH_ARGUMENT), *no_fast_open],
    }


def _load(offset: int) -> bytes:
    """Loads 32 bits of the call's description. The instructions below work on the value that was loaded last."""
    return _instruction(_BPF_LD_W_ABS, offset)


def _mask(bits: int) -> bytes:
    return _instruction(_BPF_ALU_AND_K, bits)


def _allow() -> bytes:
    return _instruction(_BPF_RET_K, _SECCOMP_RET_ALLOW)


def _notify() -> bytes:
    return _instruction(_BPF_RET_K, _SECCOMP_RET_USER_NOTIF)


def _deny() -> bytes:
    return _instruction(_BPF_RET_K, _SECCOMP_RET_ERRNO | errno.EPERM)


def _if_equal(value: int, *, then: list[bytes]) -> list[bytes]:
    return [_instruction(_BPF_JMP_JEQ_K, value, skip_if_false=len(then)), *then]


def _deny_unless_equal(value: int) -> list[bytes]:
    return [_instruction(_BPF_JMP_JEQ_K, value, skip_if_true=1), _deny()]


def _deny_if_at_least(value: int) -> list[bytes]:
    return [_instruction(_BPF_JMP_JGE_K, value, skip_if_false=1), _deny()]


def _allow_only(*values: int) -> list[bytes]:
    instructions = []
    for position, value in enumerate(values, start=1):
        later_comparisons = len(values) - position
        # A match skips those and the denial.
        instructions.append(_instruction(_BPF_JMP_JEQ_K, value, skip_if_true=later_comparisons + 1))
    return [*instructions, _deny(), _allow()]


def _instruction(code: int, operand: int, *, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    """Packs a `struct sock_filter`."""
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, operand)


def _install_filter(machine: str, checks: dict[str, list[bytes]], *, flags: int) -> int:
    instructions = _seccomp_filter(machine, checks)
    buffer = ctypes.create_string_buffer(b"".join(instructions))
    sock_fprog = struct.pack("HP", len(instructions), ctypes.addressof(buffer))
    return _syscall(syscall_number("seccomp"), _SECCOMP_SET_MODE_FILTER, flags, sock_fprog)


def _turn_on(prctl_option: int) -> None:
    on = ctypes.c_ulong(1)
    unused = ctypes.c_ulong(0)
    _checked(_libc.prctl(prctl_option, on, unused, unused, unused))


def _syscall(number: int, *arguments: int | bytes | None) -> int:
    c_arguments: list[object] = []
    for argument in arguments:
        if isinstance(argument, int):
            c_arguments.append(ctypes.c_long(argument))
        else:
            c_arguments.append(argument)
    return _checked(_libc.syscall(ctypes.c_long(number), *c_arguments))


def _checked(result: int) -> int:
    if result < 0:
        error_number = ctypes.get_errno()
        raise OSError(error_number, f"the kernel refused to confine it: {os.strerror(error_number)}")
    return result
