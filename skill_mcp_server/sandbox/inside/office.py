"""Lets LibreOffice start more than once under Landlock.

It insists on a socket in the real /tmp. Landlock can let it make one, but the right to delete that socket would be
the right to delete anything there, and one that is left behind stops its next start.
"""

import os
import stat
import time

_PREFIX = "OSL_PIPE_"
_PAUSE_SECONDS = 0.05


def sweep_sockets() -> None:
    """Runs outside the sandbox for as long as the command does, deleting those that nothing listens on."""
    listed_at, sockets = 0, set[str]()
    while True:
        try:
            if (changed_at := os.stat("/tmp").st_mtime_ns) != listed_at:
                listed_at, sockets = (
                    changed_at,
                    {f"/tmp/{name}" for name in os.listdir("/tmp") if name.startswith(_PREFIX)},
                )
            if sockets:
                with open("/proc/net/unix", errors="replace") as table:
                    dead = sockets - set(table.read().split())
                for path in dead:
                    sockets.remove(path)
                    if stat.S_ISSOCK(os.lstat(path).st_mode):
                        os.unlink(path)
        except OSError:
            pass
        time.sleep(_PAUSE_SECONDS)
