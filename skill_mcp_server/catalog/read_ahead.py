"""A second process for the first reading of a large library. It starts at the far end, and the two meet halfway.

What it reads is used only where the signature fits, so it may guess wrongly, fail or lag without harm.
"""

import gc
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress

from skill_mcp_server.core import limits
from skill_mcp_server.core.files import is_tool_folder
from skill_mcp_server.core.paths import is_plain_folder


class ReadAhead:
    def __init__(self, root: str, take: Callable[[bytes], None]) -> None:
        """`take` is called from a thread, with each row."""
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, root],  # With -P, no module comes from the working directory.
            bufsize=2**16,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self._thread = threading.Thread(target=self._receive, args=(take,), name="read-ahead", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        with self._process:
            self._process.kill()
            self._thread.join()

    def _receive(self, take: Callable[[bytes], None]) -> None:
        with suppress(ValueError):  # The last row may be cut off.
            for row in self._process.stdout or ():
                take(row)


def _backwards(folder: str, depth: int) -> Iterator[str]:
    with suppress(OSError), os.scandir(folder) as listing:
        for entry in sorted(listing, key=lambda entry: entry.name, reverse=True):
            if entry.name == "SKILL.md" and entry.is_file(follow_symlinks=False):
                yield entry.path
            elif depth and is_plain_folder(entry) and not is_tool_folder(entry.name):
                yield from _backwards(entry.path, depth - 1)


if __name__ == "__main__":
    from skill_mcp_server.catalog.metadata_cache import row_for

    gc.disable()
    for path in _backwards(sys.argv[1], limits.SOURCE_DEPTH):
        if row := row_for(path):
            print(row)
