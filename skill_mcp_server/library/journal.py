"""Makes several renames happen as one: they are written down first, and whoever comes next finishes them."""

import json
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.core.cache import discard
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import write_atomically
from skill_mcp_server.core.paths import inside, real

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1


class Move(NamedTuple):
    """Is one rename. It replaces a file, but never a folder."""

    source: Path
    target: Path


class Journal:
    """Keeps its files in `folder`. With `within`, it moves nothing outside that, and can itself be moved with it."""

    def __init__(self, folder: Path, *, within: Path | None = None) -> None:
        self.scratch = folder / ".scratch"
        """A folder for whoever holds the lock, which is emptied afterwards."""
        self._folder = folder
        self._file = folder / ".journal.json"
        self._within = within

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other threads and processes from making changes while the block lasts."""
        # Importing filelock takes 11 ms, and most sessions change nothing.
        from filelock import FileLock  # noqa: PLC0415

        self._folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self._folder / ".lock"):
            self._finish()
            discard(self.scratch)
            self.scratch.mkdir()
            try:
                yield
            finally:
                if not self.is_open():
                    discard(self.scratch)

    def is_open(self) -> bool:
        return self._file.exists()

    def settle(self) -> bool:
        """Waits for a change that is under way, or finishes one that was cut short. Says whether there was one."""
        if not self.is_open():
            return False
        with self.locked():
            return True

    def carry_out(self, moves: Sequence[Move]) -> None:
        """Makes the moves in their order. The lock must be held, and each source that is a file must be a new name."""
        pairs = [[self._stored(path) for path in move] for move in moves]
        write_atomically(self._file, json.dumps({"version": FORMAT_VERSION, "moves": pairs}).encode())
        done: list[Move] = []
        try:
            for move in moves:
                _make(move)
                done.append(move)
        except OSError:
            # Windows moves no folder that is in use. A file that was replaced cannot come back, so then it stays open.
            if all(move.target.is_dir() for move in done):
                for move in reversed(done):
                    move.target.rename(move.source)
                self._file.unlink()
            raise
        self._file.unlink()

    def _finish(self) -> None:
        if not self.is_open():
            return
        try:
            document = json.loads(self._file.read_bytes())
            if document["version"] != FORMAT_VERSION:
                raise ValueError
            moves = [Move(self._loaded(source), self._loaded(target)) for source, target in document["moves"]]
        except (ValueError, KeyError, TypeError):
            raise Error(f"{self._file} records a change that this release cannot finish. Delete it.") from None
        begun_at = self._file.stat().st_mtime_ns
        for move in moves:
            edited = [path for path in move if path.is_file() and path.stat().st_mtime_ns > begun_at]
            if edited and os.path.lexists(move.source):
                logger.warning("%s was edited after a change to it was cut short, and stays as it is.", edited[0])
            else:
                _make(move)
        self._file.unlink()

    def _stored(self, path: Path) -> str:
        return str(path.relative_to(self._within) if self._within else path)

    def _loaded(self, text: str) -> Path:
        if self._within is None:
            return Path(text)
        path = self._within / text
        if path.name == ".." or not inside(real(path.parent), real(self._within)):
            raise ValueError(text)
        return path


def _make(move: Move) -> None:
    """Does nothing if the move was made before: then its source is gone, or its folder has arrived."""
    if os.path.lexists(move.source) and not move.target.is_dir():
        move.target.parent.mkdir(parents=True, exist_ok=True)
        os.replace(move.source, move.target)
