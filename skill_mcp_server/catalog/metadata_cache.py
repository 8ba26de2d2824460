"""Reads each skill once for each version of its files, and remembers the outcome between starts."""

import errno
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from skill_mcp_server import formats
from skill_mcp_server.catalog import cache_entry
from skill_mcp_server.catalog.cache_entry import CacheEntry, entry_for, from_line, signature_of, to_line
from skill_mcp_server.catalog.content_store import ContentStore
from skill_mcp_server.catalog.read_ahead import ReadAhead
from skill_mcp_server.core import skill
from skill_mcp_server.core.errors import reason
from skill_mcp_server.core.files import stamp, write_atomically
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.skill import Problem
from skill_mcp_server.formats.document import Document
from skill_mcp_server.formats.reader import read_skill

logger = logging.getLogger(__name__)

_MISSES_BEFORE_READ_AHEAD = 50
# Waiting does not mend these.
_LASTING_ERRORS = (errno.EACCES, errno.EPERM, errno.EROFS)


class MetadataCache:
    """Holds an entry for each skill by its origin, which stays the same from one version to the next.

    The file has the reader's version on its first line, and then one entry a line.
    """

    def __init__(self, file: Path, contents: ContentStore) -> None:
        self._file = file
        self._contents = contents
        self._entries = self._load()
        self._unsaved = False
        self.needs_retry = False
        """Whether the last save failed for a reason that may pass, such as a full disk."""
        self._scanned_root: str | None = None
        self._misses = 0
        self._read_ahead: ReadAhead | None = None

    @contextmanager
    def scanning(self, root: str) -> Iterator[None]:
        """Marks a scan of `root`. If much in it turns out to be new, a second process helps to read it."""
        self._scanned_root = root
        self._misses = 0
        try:
            yield
        finally:
            if self._read_ahead:
                self._read_ahead.stop()
            self._read_ahead = None
            self._scanned_root = None

    def get(self, origin: str) -> CacheEntry | None:
        """Returns the entry as it stands, without a look at the files."""
        return self._entries.get(origin)

    def is_current(self, origin: str, paths: tuple[str, ...], *, default_name: str) -> bool:
        """Says whether the entry was read from just these files, as they are now."""
        entry = self._entries.get(origin)
        if entry is None or not entry.signature:
            return False
        return entry.signature == signature_of(paths, default_name)

    def read(self, origin: str, paths: tuple[str, ...], *, default_name: str, also_read: tuple[str, ...]) -> CacheEntry:
        """Returns the entry for the files as they are now, and reads them only if they have changed.

        `also_read` holds the other files that the reader will open, such as those that links lead to.
        """
        previous = self._entries.get(origin)
        signature = signature_of(paths + also_read, default_name)
        if previous and signature and previous.signature == signature:
            return previous

        self._unsaved = True
        entry = None
        # An edit is always read in this process, which also keeps its text as the last good version.
        if signature and previous is None:
            entry = self._take_from_read_ahead(signature)
        if entry is None:
            entry = self._read_files(paths, default_name=default_name, signature=signature, previous=previous)
        self._entries[origin] = entry
        return entry

    def keep_only(self, origins: set[str]) -> None:
        for origin in self._entries.keys() - origins:
            del self._entries[origin]
            self._unsaved = True

    def save(self) -> None:
        if not self._unsaved:
            return
        lines = [_reader_version()]
        for origin, entry in self._entries.items():
            # An error is never saved: it may lie in the surroundings, and a fresh start has no last good version.
            has_error = any(problem.level == "error" for problem in entry.problems)
            if entry.signature and not has_error:
                lines.append(to_line(origin, entry))
        try:
            write_atomically(self._file, "\n".join(lines).encode(), durable=False)
        except OSError as error:
            may_pass = error.errno not in _LASTING_ERRORS
            if may_pass and not self.needs_retry:
                logger.info("The metadata cache cannot be saved for now: %s.", reason(error))
            self.needs_retry = may_pass
            return
        if self.needs_retry:
            logger.info("The metadata cache is saved again.")
        self._unsaved = False
        self.needs_retry = False

    def _load(self) -> dict[str, CacheEntry]:
        with suppress(OSError, ValueError, TypeError), open(self._file, encoding="ascii") as lines:
            if lines.readline().strip() == _reader_version():
                return dict(map(from_line, lines))
        return {}

    def _read_files(
        self, paths: tuple[str, ...], *, default_name: str, signature: str, previous: CacheEntry | None
    ) -> CacheEntry:
        outcome = read_skill(paths, default_name=default_name)
        if isinstance(outcome, Document):
            entry = entry_for(outcome, signature)
            self._contents.put(entry.digest, outcome.content)
            return entry
        if previous and previous.meta and previous.digest in self._contents:
            # The last good version stays in service.
            problem = outcome or _no_longer_a_skill(paths[0])
            return previous._replace(signature=signature, problems=(problem,), stale=problem)
        if outcome is None:
            return CacheEntry(signature)
        return CacheEntry(signature, problems=(outcome,))

    def _take_from_read_ahead(self, signature: str) -> CacheEntry | None:
        self._misses += 1
        if self._misses == _MISSES_BEFORE_READ_AHEAD:
            self._start_read_ahead()
        if self._read_ahead is None:
            return None
        return self._read_ahead.take(signature)

    def _start_read_ahead(self) -> None:
        cores = os.cpu_count() or 1
        if self._scanned_root and cores > 1:
            with suppress(OSError):
                self._read_ahead = ReadAhead(self._scanned_root)


def _no_longer_a_skill(path: str) -> Problem:
    return Problem(path, line=1, level="error", message="The file no longer holds a skill.", fix="Finish or delete it.")


def _reader_version() -> str:
    """Returns a digest of the code that reads skills, so that an upgrade never trusts an older reader's results."""
    [formats_folder] = formats.__path__
    modules = sorted(entry.path for entry in os.scandir(formats_folder) if entry.name.endswith(".py"))
    modules += [skill.__file__, cache_entry.__file__, __file__]
    stamps = [str(stamp(path)) for path in modules]
    return digest(*stamps)
