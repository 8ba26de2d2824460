"""Counts the processes and threads on Linux, where a run without a PID namespace shares the limit on them."""

import os
import sys
import time

_POLL_SECONDS = 0.1
_LINKS_OF_AN_EMPTY_FOLDER = 2


def all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def parent_of(pid: int) -> int | None:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            # The line is "pid (name) state parent ...", and the name can hold any character.
            _, _, after_name = file.read().rpartition(b")")
        _state, parent, *_ = after_name.split()
    except (OSError, ValueError):
        return None
    return int(parent)


def threads_of_user() -> int:
    return sum(_threads_of(pid) for pid in all_pids())


def wait_until_descendants_exceed(limit: int) -> None:
    """Returns when this process's descendants have more than `limit` threads in all."""
    # Counting them means reading every process, so that waits until the machine's total shows that they could.
    others = _threads_of_machine()
    while True:
        time.sleep(_POLL_SECONDS)
        total = _threads_of_machine()
        others = min(others, total)
        if total - others > limit // 2:
            own = _threads_of_descendants()
            if own > limit:
                return
            others = total - own


def _threads_of_machine() -> int:
    with open("/proc/loadavg", "rb") as file:
        # The line is "load load load running/total last-pid".
        _running, _, after = file.read().partition(b"/")
    return int(after.split()[0])


def _threads_of_descendants() -> int:
    children: dict[int | None, list[int]] = {}
    for pid in all_pids():
        children.setdefault(parent_of(pid), []).append(pid)
    descendants = children.pop(os.getpid(), [])
    for pid in descendants:  # The list grows as it is read.
        descendants += children.pop(pid, [])
    return sum(_threads_of(pid) for pid in descendants)


def _threads_of(pid: int) -> int:
    """Returns 0 for a process that has gone, or is another user's."""
    try:
        status = os.stat(f"/proc/{pid}/task")
    except OSError:
        return 0
    if sys.platform == "linux" and status.st_uid != os.getuid():
        return 0
    return status.st_nlink - _LINKS_OF_AN_EMPTY_FOLDER  # Each thread has a folder in there, which adds one link.
