"""Makes room for many connections. macOS starts a program with a limit of 256 open files."""

import sys
from contextlib import suppress

if sys.platform != "win32":
    import resource

# macOS lets a process ask for no more than this.
_WANTED = 10_240


def raise_limit_on_open_files() -> int | None:
    """Raises a low limit as far as it may. Returns the limit that then holds, or None if there is none."""
    if sys.platform != "win32":
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if soft == resource.RLIM_INFINITY:
            return None
        wanted = _WANTED if hard == resource.RLIM_INFINITY else min(_WANTED, hard)
        if soft < wanted:
            with suppress(OSError, ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                soft = wanted
        return soft
    return None
