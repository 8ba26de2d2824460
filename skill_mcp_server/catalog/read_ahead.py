"""Reads a large source in a second process, while the scanner reads it for the first time.

The second process starts at the far end, and the two meet halfway. What it reads is used only where the signature
fits, so it may guess wrongly, fail or lag without harm.
"""

import gc
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress

from skill_mcp_server.catalog.cache_entry import CacheEntry, entry_for, from_line, signature_of, to_line
from skill_mcp_server.core import limits
from skill_mcp_server.core.files import is_tool_folder
from skill_mcp_server.core.paths import is_plain_folder
from skill_mcp_server.formats.document import Document
from skill_mcp_server.formats.reader import read_skill

_PIPE_BUFFER_BYTES = 64 * 1024


class ReadAhead:
    """Starts the second process on the folder `root`, and collects the cache entries that it prints."""

    def __init__(self, root: str) -> None:
        self._by_signature: dict[str, CacheEntry] = {}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, root],  # With -P, no module comes from the working directory.
            bufsize=_PIPE_BUFFER_BYTES,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self._thread = threading.Thread(target=self._receive, name="read-ahead", daemon=True)
        self._thread.start()

    def take(self, signature: str) -> CacheEntry | None:
        """Returns the entry for the files with this signature, if it has arrived."""
        return self._by_signature.pop(signature, None)

    def stop(self) -> None:
        with self._process:
            self._process.kill()
            self._thread.join()

    def _receive(self) -> None:
        assert self._process.stdout
        with suppress(ValueError):  # The last line may be cut off.
            for line in self._process.stdout:
                signature, entry = from_line(line)
                self._by_signature[signature] = entry


def _print_entries(root: str) -> None:
    """Prints the cache entry of each sound SKILL.md below `root`, with its signature as the key."""
    for path in _main_files_backwards(root, levels_left=limits.SOURCE_DEPTH):
        folder_name = os.path.basename(os.path.dirname(path))
        signature = signature_of((path,), folder_name)
        outcome = read_skill((path,), default_name=folder_name)
        if isinstance(outcome, Document):
            print(to_line(signature, entry_for(outcome, signature)))


def _main_files_backwards(folder: str, *, levels_left: int) -> Iterator[str]:
    with suppress(OSError), os.scandir(folder) as listing:
        for entry in sorted(listing, key=lambda entry: entry.name, reverse=True):
            if entry.name == "SKILL.md" and entry.is_file(follow_symlinks=False):
                yield entry.path
            elif levels_left > 0 and is_plain_folder(entry) and not is_tool_folder(entry.name):
                yield from _main_files_backwards(entry.path, levels_left=levels_left - 1)


if __name__ == "__main__":
    gc.disable()  # This process lives for one scan at most.
    _print_entries(root=sys.argv[1])
