"""Starts one command within its limits, and ends its whole process tree when it exits or the server lets go.

The server holds the other end of the lifeline pipe. A timeout, a cancel and the server's death all close it.
"""

import _thread
import marshal
import os
import resource
import signal
import sys

assert sys.platform != "win32"

TYPE_CHECKING = False  # Importing `typing` would add a third to the time that this takes to start.
if TYPE_CHECKING:
    from typing import Any, NoReturn

CANNOT_START = 127


def main() -> "NoReturn":
    spec_descriptor, lifeline = map(int, sys.argv[1:])
    with open(spec_descriptor, "rb") as file:
        spec = marshal.loads(file.read())
    os.set_inheritable(lifeline, False)
    # The first process of a PID namespace adopts orphans anyway, and takes them all along when it exits.
    first_process = os.getpid() == 1
    if sys.platform == "linux" and not first_process:
        from .kernel import adopt_orphans

        adopt_orphans()
    child = os.fork()
    if child == 0:
        _become_command(spec)
    # Pipes must close when the command closes them, not when this process does.
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1):
        os.dup2(nothing, descriptor)
    _thread.start_new_thread(_obey, (lifeline, child, first_process))
    if spec.get("office_sockets"):
        from .office import sweep_sockets

        _thread.start_new_thread(sweep_sockets, ())

    pid = status = 0
    while pid != child:
        pid, status = os.wait()
    _kill(-child)
    if sys.platform == "linux" and not first_process:
        _kill_adopted()
    if "shared_tmp" in spec:
        _record_shared_tmp(*spec["shared_tmp"])
    code = os.waitstatus_to_exitcode(status)
    os._exit(code if code >= 0 else 128 - code)


def _become_command(spec: "dict[str, Any]") -> "NoReturn":
    try:
        os.setsid()
        os.chdir(spec["cwd"])
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and that would be inherited.
            signal.signal(number, signal.SIG_DFL)
        _limit(resource.RLIMIT_CORE, 0)
        _limit(resource.RLIMIT_FSIZE, spec["file_bytes"])
        if sys.platform == "linux":
            # RLIMIT_AS would break Node, which reserves far more than it uses.
            _limit(resource.RLIMIT_DATA, spec["process_bytes"])
            _limit(resource.RLIMIT_NPROC, _own_threads() + spec["processes"])
        if "landlock" in spec:
            if sys.platform == "linux":
                from .kernel import confine

                confine(spec["landlock"], net=spec["net"])
            else:
                raise OSError("only Linux has Landlock")
        argv = [*spec.get("wrapper", ()), *spec["argv"]]
        os.execve(argv[0], argv, spec["env"])
    except BaseException as error:
        os.write(2, f"{os.fsdecode(spec['argv'][0])} could not be started: {error}\n".encode(errors="replace"))
    os._exit(CANNOT_START)


def _record_shared_tmp(folder: str, record: str, others: list[str]) -> None:
    from .shared_tmp import record_new_entries

    try:
        record_new_entries(folder, record, others)
    except OSError:  # The next run then takes them for another program's, which is safe.
        return


def _limit(kind: int, value: int) -> None:
    _, ceiling = resource.getrlimit(kind)
    value = value if ceiling == resource.RLIM_INFINITY else min(value, ceiling)
    resource.setrlimit(kind, (value, value))


def _own_threads() -> int:
    """RLIMIT_NPROC counts every thread of the user's, not just those of this tree."""
    total = 0
    for pid in _pids():
        try:
            status = os.stat(f"/proc/{pid}/task")
        except OSError:
            continue
        total += status.st_nlink - 2 if status.st_uid == os.getuid() else 0
    return total


def _obey(lifeline: int, child: int, first_process: bool) -> None:
    """Each byte is a signal to pass on to the tree."""
    while order := os.read(lifeline, 1):
        _kill(-1 if first_process else -child, order[0])
    _kill(child)


def _kill_adopted() -> None:
    """Each one that dies hands its own children over, until there are none."""
    try:
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                children = [pid for pid in _pids() if _parent_of(pid) == os.getpid()]
                for pid in children:
                    _kill(-pid)
                    _kill(pid)
                for pid in children:
                    os.waitpid(pid, 0)
    except ChildProcessError:
        return


def _pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def _parent_of(pid: int) -> int | None:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            return int(file.read().rpartition(b")")[2].split()[1])
    except (OSError, IndexError):
        return None


def _kill(pid: int, number: int = signal.SIGKILL) -> None:
    try:
        os.kill(pid, number)
    except OSError:
        return
