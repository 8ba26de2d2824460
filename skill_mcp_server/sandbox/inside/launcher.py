"""Starts one command within its limits, and ends its whole process tree when it exits or the server lets go.

Its two arguments are file descriptors: of the spec, and of the lifeline pipe. The server holds the other end of the
lifeline. A timeout, a cancel and the server's death all close it.

The spec is a marshalled dict with `argv`, `env`, `cwd`, `waits_for_all` and the limits `file_bytes`, `process_bytes`
and `processes`. A sandbox can add:

- `wrapper`: a command to put before `argv`;
- `landlock` and `net`: what `kernel.confine` takes;
- `ports`: those of the run's localhost on which the server listens, and `channel`, by which it gets their sockets;
- `office_sockets`: whether to clean up after LibreOffice;
- `shared_tmp`: what `shared_tmp.record_new_entries` takes.
"""

import _socket
import _thread
import marshal
import os
import resource
import signal
import sys

from .leftovers import deal_with_leftovers
from .office import sweep_sockets
from .processes import all_pids, parent_of, threads_of_user, wait_until_descendants_exceed
from .shared_tmp import record_new_entries

assert sys.platform != "win32"
if sys.platform == "linux":
    from . import network

TYPE_CHECKING = False  # Importing `typing` would add a third to the time that this takes to start.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

# These two follow a shell's conventions. The signal's number is added to the second.
CANNOT_START = 127
_KILLED_BY_SIGNAL = 128

_STDIN = 0
_STDOUT = 1
_STDERR = 2
_EVERY_PROCESS = -1  # As a process id.
# The user's other programs may start this many threads during a run before the run cannot start any.
_ROOM_FOR_OTHERS = 4000


class _Run:
    """Is the command's process, and all that it starts."""

    def __init__(self, child: int) -> None:
        self.child = child
        self._was_ended = False

    def end(self) -> None:
        """Kills the command, after which `main` kills the rest."""
        self._was_ended = True
        _send_signal(self.child, signal.SIGKILL)

    def has_leftovers(self) -> bool:
        """Says whether the command exited by itself, and left a process. macOS shows only those in its group."""
        try:
            if sys.platform == "linux":
                while os.waitpid(_EVERY_PROCESS, os.WNOHANG) != (0, 0):
                    pass
            else:
                os.kill(_group_of(self.child), 0)
        except OSError:
            return False
        return not self._was_ended


def main() -> "NoReturn":
    spec_descriptor, lifeline = map(int, sys.argv[1:])
    with open(spec_descriptor, "rb") as file:
        spec = marshal.loads(file.read())
    os.set_inheritable(lifeline, False)

    # The first process of a PID namespace adopts orphans anyway, and takes them all along when it exits.
    is_init = os.getpid() == 1
    if sys.platform == "linux" and not is_init:
        # Only Linux has this, and a run under bubblewrap is spared the 4 ms that ctypes takes to import.
        from .kernel import adopt_orphans  # noqa: PLC0415

        adopt_orphans()

    network_threads, childs_channel = _prepare_network(spec)
    child = os.fork()
    if child == 0:
        _become_command(spec, has_own_namespace=is_init, supervisor=childs_channel)
    for serve in network_threads:
        _thread.start_new_thread(serve, ())
    _let_go_of_pipes()
    run = _Run(child)
    _thread.start_new_thread(_watch_lifeline, (lifeline, run), {"is_init": is_init})
    if sys.platform == "linux" and not is_init:
        _thread.start_new_thread(_limit_processes, (spec["processes"], run))
    if spec.get("office_sockets"):
        _thread.start_new_thread(sweep_sockets, ())

    exit_code = _wait_for(child)
    deal_with_leftovers(run.has_leftovers, waits_for_all=spec["waits_for_all"])
    _send_signal(_group_of(child), signal.SIGKILL)
    if sys.platform == "linux" and not is_init:
        _kill_adopted()
    if "shared_tmp" in spec:
        folder, record, others = spec["shared_tmp"]
        _record_shared_tmp(folder=folder, record=record, others=others)
    os._exit(exit_code)


def _prepare_network(spec: "dict[str, Any]") -> "tuple[list[Callable[[], None]], _socket.socket | None]":
    """Returns what threads have to do for the run's network and, under Landlock, the channel to its supervisor."""
    if sys.platform == "linux" and "channel" in spec:
        to_server = network.open_channel(spec["channel"])
        if "landlock" not in spec:
            for port in spec["ports"]:
                network.hand_over_listener(to_server, port)
            return [lambda: network.connect_on_request(to_server, lambda port: port not in spec["ports"])], None

        # A run under bubblewrap is spared the 4 ms that ctypes takes to import.
        from .supervisor import Supervisor  # noqa: PLC0415

        supervisor = Supervisor({port: network.hand_over_listener(to_server, 0) for port in spec["ports"]})
        own_end, childs_end = _socket.socketpair()
        threads = [lambda: supervisor.serve(own_end), lambda: network.connect_on_request(to_server, supervisor.is_own)]
        return threads, childs_end
    return [], None


def _become_command(
    spec: "dict[str, Any]", *, has_own_namespace: bool, supervisor: _socket.socket | None
) -> "NoReturn":
    """Limits and confines this process, and replaces it with the command."""
    try:
        os.setsid()
        os.chdir(spec["cwd"])
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and that would be inherited.
            signal.signal(number, signal.SIG_DFL)
        _set_limits(spec, has_own_namespace=has_own_namespace)
        if "landlock" in spec:
            _apply_landlock(spec, supervisor)
        argv = [*spec.get("wrapper", ()), *spec["argv"]]
        os.execve(argv[0], argv, spec["env"])
    except BaseException as error:
        program = os.fsdecode(spec["argv"][0])
        os.write(_STDERR, f"{program} could not be started: {error}\n".encode(errors="replace"))
    os._exit(CANNOT_START)


def _set_limits(spec: "dict[str, Any]", *, has_own_namespace: bool) -> None:
    _set_limit(resource.RLIMIT_CORE, 0)
    _set_limit(resource.RLIMIT_FSIZE, spec["file_bytes"])
    if sys.platform == "linux":
        # RLIMIT_AS would break Node, which reserves far more than it uses.
        _set_limit(resource.RLIMIT_DATA, spec["process_bytes"])
        # Outside a namespace, RLIMIT_NPROC counts all of the user's threads. There it only stops a sudden flood, and
        # `_limit_processes` enforces the real limit.
        room = spec["processes"] if has_own_namespace else spec["processes"] + _ROOM_FOR_OTHERS
        _set_limit(resource.RLIMIT_NPROC, threads_of_user() + room)


def _limit_processes(limit: int, run: _Run) -> None:
    wait_until_descendants_exceed(limit)
    os.write(_STDERR, f"\nIt was stopped at the limit of {limit} processes and threads. Start fewer.\n".encode())
    run.end()


def _set_limit(kind: int, value: int) -> None:
    _, hard_limit = resource.getrlimit(kind)
    if hard_limit != resource.RLIM_INFINITY:
        value = min(value, hard_limit)
    resource.setrlimit(kind, (value, value))


def _apply_landlock(spec: "dict[str, Any]", supervisor: _socket.socket | None) -> None:
    if sys.platform == "linux":
        # Only Linux has this, and a run under bubblewrap is spared the 4 ms that ctypes takes to import.
        from .kernel import confine  # noqa: PLC0415

        notifications = confine(spec["landlock"], net=spec["net"], proxy=supervisor is not None)
        if supervisor:
            network.send_descriptor(supervisor, notifications)  # The kernel closes it here when the command starts.
    else:
        raise OSError("only Linux has Landlock")


def _let_go_of_pipes() -> None:
    # Pipes must close when the command closes them, not when this process does.
    null_device = os.open(os.devnull, os.O_RDWR)
    os.dup2(null_device, _STDIN)
    os.dup2(null_device, _STDOUT)


def _watch_lifeline(lifeline: int, run: _Run, *, is_init: bool) -> None:
    """Passes each byte from the server on to the tree as a signal, and kills the command when the pipe closes."""
    if is_init:
        tree = _EVERY_PROCESS  # In its own PID namespace, there are no others.
    else:
        tree = _group_of(run.child)
    while byte := os.read(lifeline, 1):
        _send_signal(tree, ord(byte))
    run.end()


def _wait_for(child: int) -> int:
    """Returns the exit code of `child` once it has ended, and reaps adopted orphans meanwhile."""
    while True:
        pid, status = os.wait()
        if pid == child:
            break
    if os.WIFSIGNALED(status):
        return _KILLED_BY_SIGNAL + os.WTERMSIG(status)
    return os.WEXITSTATUS(status)


def _kill_adopted() -> None:
    """Kills this process's children. Each one that dies hands its own children over, until there are none."""
    try:
        while True:
            reaped_pid, _ = os.waitpid(_EVERY_PROCESS, os.WNOHANG)
            if reaped_pid:
                continue
            children = [pid for pid in all_pids() if parent_of(pid) == os.getpid()]
            for pid in children:
                _send_signal(_group_of(pid), signal.SIGKILL)
                _send_signal(pid, signal.SIGKILL)
            for pid in children:
                os.waitpid(pid, 0)
    except ChildProcessError:  # No child is left.
        return


def _record_shared_tmp(*, folder: str, record: str, others: list[str]) -> None:
    try:
        record_new_entries(folder, record, others)
    except OSError:  # The next run then takes them for another program's, which is safe.
        return


def _group_of(leader: int) -> int:
    """Returns the id by which `kill` reaches the whole process group of `leader`."""
    return -leader


def _send_signal(pid: int, number: int) -> None:
    try:
        os.kill(pid, number)
    except OSError:
        return
