"""Lets LibreOffice start more than once under Landlock.

It insists on a socket in the real /tmp. Landlock can let it make one, but the right to delete that socket would be
the right to delete anything there, and one that is left behind stops its next start.
"""

import os
import stat
import time

_SOCKET_PREFIX = "OSL_PIPE_"
_PAUSE_SECONDS = 0.05


def sweep_sockets() -> None:
    """Keeps deleting the sockets that nothing listens on. It runs outside the sandbox, as long as the command does."""
    tmp_listed_at = 0
    sockets: set[str] = set()
    while True:
        try:
            tmp_changed_at = os.stat("/tmp").st_mtime_ns
            if tmp_changed_at != tmp_listed_at:
                sockets = _office_sockets()
                tmp_listed_at = tmp_changed_at
            if sockets:
                _delete_unused(sockets)
        except OSError:
            pass
        time.sleep(_PAUSE_SECONDS)


def _office_sockets() -> set[str]:
    return {f"/tmp/{name}" for name in os.listdir("/tmp") if name.startswith(_SOCKET_PREFIX)}


def _delete_unused(sockets: set[str]) -> None:
    """Deletes those of `sockets` that the kernel does not list as open, and takes them out of the set."""
    with open("/proc/net/unix", errors="replace") as table:
        in_use = set(table.read().split())
    for path in sockets - in_use:
        sockets.remove(path)
        if stat.S_ISSOCK(os.lstat(path).st_mode):
            os.unlink(path)
