"""Keeps the cache within its limit, by deleting what has not been used for the longest time.

The cache's folder may also hold the user's files, so only what has both the place and the name that the server gives
its own is counted or deleted. Servers mark what they use, and nothing that was used in the last day is deleted.
"""

import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.catalog.catalog import Catalog
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core import limits
from skill_mcp_server.core.cache import SCRATCH_PREFIX, USE_MARK_SUFFIX, beside, discard, mark_used
from skill_mcp_server.core.errors import reason
from skill_mcp_server.core.paths import is_link, is_plain_folder
from skill_mcp_server.search.index import SearchIndex
from skill_mcp_server.sources.git import FULL_COMMIT_ID

logger = logging.getLogger(__name__)

IN_USE_SECONDS = 24 * 3600
"""A run marks what it uses only when it starts, so this is longer than any run."""

_DIGEST = "[0-9a-f]{16}"
_RANDOM = "[a-z0-9_]{8}"  # As `tempfile` makes it.
_SCRATCH = re.escape(SCRATCH_PREFIX) + _DIGEST
_COMPANION_SUFFIXES = (USE_MARK_SUFFIX, ".json", ".lock")


class _Kind(NamedTuple):
    """Describes one kind of thing in the cache."""

    folder: str
    """Where it lies. A `*` stands for a digest."""
    name: str
    """A pattern for its name."""
    holds: str = ""
    """A glob for something in it, where the place and the name alone could be a user's."""
    scratch: str = ""
    """A pattern for what is left of one whose making was cut short."""


_ENVIRONMENT_SCRATCH = rf"{_DIGEST}\.building-{_RANDOM}"
_ARCHIVE_VERSIONS = _Kind("archives/*", _DIGEST, scratch=rf"\.{_RANDOM}")
_CHECKOUTS = _Kind("git/*/commits", FULL_COMMIT_ID.pattern, scratch=f"tmp{_RANDOM}")
_GIT_SOURCES = _Kind("git", _DIGEST, holds="repository/objects")
_VECTORS = _Kind("index", rf"vectors-{_DIGEST}\.sqlite3")
_KINDS = (
    _Kind("environments/python", rf"{_DIGEST}(\.closest)?", scratch=_ENVIRONMENT_SCRATCH),
    _Kind("environments/node", _DIGEST, scratch=_ENVIRONMENT_SCRATCH),
    _Kind("environments/programs", _DIGEST, scratch=_ENVIRONMENT_SCRATCH),
    _ARCHIVE_VERSIONS,
    _GIT_SOURCES,
    _VECTORS,
    _Kind("index", _DIGEST, holds="v[0-9]*/.managed.json"),
    _Kind("metadata", rf"{_DIGEST}\.jsonl", scratch=rf"\.{_DIGEST}\.jsonl\.{_RANDOM}"),
    _Kind("upstreams", _DIGEST, scratch=rf"\.{_DIGEST}\.{_RANDOM}"),
    _Kind("upstreams/v2", _DIGEST, scratch=rf"\.{_DIGEST}\.{_RANDOM}"),
)
"""What counts towards the limit. A git source includes its checkouts."""


class CacheTrimmer:
    """Trims the cache on behalf of one server, which uses `catalog` and `index`."""

    def __init__(self, settings: Settings, *, catalog: Catalog, index: SearchIndex) -> None:
        self._settings = settings
        self._cache = settings.cache_dir
        self._catalog = catalog
        self._index = index

    def trim(self, checkpoint: Callable[[], None] = lambda: None) -> None:
        """Deletes what is of no more use, and then what the limit requires.

        It blocks, so call it in a thread. `checkpoint` is called between steps, and may raise to stop the work.
        """
        self._mark_what_is_served()
        for entry in self._useless_entries():
            checkpoint()
            _delete_unless_in_use(entry)

        entries = [entry for kind in _KINDS for entry in self._entries(kind)]
        candidates = [entry for entry in entries if not _is_in_use(entry) and self._can_be_made_again(entry)]
        if not candidates:  # Measuring takes seconds in a full cache.
            return
        sizes = {entry: _size_of(entry, checkpoint) for entry in entries}
        excess = sum(sizes.values()) - limits.CACHE_BYTES
        for entry in sorted(candidates, key=_last_used):
            if excess <= 0:
                return
            checkpoint()
            if _delete_unless_in_use(entry):
                excess -= sizes[entry]

    def _mark_what_is_served(self) -> None:
        """Marks what this server has open, so that neither it nor another server deletes that."""
        used = {self._catalog.metadata_file, self._index.folder}
        for path in map(Path, self._catalog.anchors | self._catalog.snapshot.trees):
            used.update((path, *path.parents))
        if self._settings.embeddings:
            used.update(self._entries(_VECTORS))
        for kind in (*_KINDS, _CHECKOUTS):
            for entry in used.intersection(self._entries(kind)):
                mark_used(entry)

    def _can_be_made_again(self, entry: Path) -> bool:
        return not (self._settings.no_install and entry.is_relative_to(self._cache / "environments"))

    def _useless_entries(self) -> Iterator[Path]:
        """Yields scratch files, and the checkouts and archives that a newer version has replaced."""
        for kind in (*_KINDS, _CHECKOUTS, _Kind("git/*", name="")):
            for folder in self._folders(kind.folder):
                yield from _matching(folder, _SCRATCH)
                yield from _matching(folder, kind.scratch)
        for checkout in self._entries(_CHECKOUTS):
            with suppress(OSError):
                if (checkout.parent.parent / "current").read_bytes() != checkout.name.encode():
                    yield checkout
        for folder in self._folders(_ARCHIVE_VERSIONS.folder):
            yield from sorted(_matching(folder, _ARCHIVE_VERSIONS.name), key=_last_used)[:-1]

    def _entries(self, kind: _Kind) -> Iterator[Path]:
        for folder in self._folders(kind.folder):
            for entry in _matching(folder, kind.name):
                with suppress(OSError):
                    if not kind.holds or any(entry.glob(kind.holds)):
                        yield entry

    def _folders(self, pattern: str) -> list[Path]:
        above, star, below = pattern.partition("/*")
        if not star:
            return [self._cache / pattern]
        return [folder / below.lstrip("/") for folder in _matching(self._cache / above, _DIGEST)]


def _matching(folder: Path, pattern: str) -> list[Path]:
    """Returns what in `folder` has such a name. The server makes no links here, so a link is someone else's."""
    try:
        with os.scandir(folder) as listing:
            return [Path(entry) for entry in listing if re.fullmatch(pattern, entry.name) and not is_link(entry)]
    except OSError:
        return []


def _last_used(entry: Path) -> float:
    times = [0.0]
    for path in (entry, beside(entry, USE_MARK_SUFFIX)):
        with suppress(OSError):
            times.append(path.lstat().st_mtime)
    return max(times)


def _is_in_use(entry: Path) -> bool:
    return time.time() - _last_used(entry) < IN_USE_SECONDS


def _delete_unless_in_use(entry: Path) -> bool:
    if _is_in_use(entry):
        return False
    try:
        discard(entry)
        for suffix in _COMPANION_SUFFIXES:
            beside(entry, suffix).unlink(missing_ok=True)
    except OSError as error:
        logger.debug("%s stays in the cache: %s", entry, reason(error))
        return False
    return True


def _size_of(entry: Path, checkpoint: Callable[[], None]) -> int:
    size = 0
    with suppress(OSError):
        size = entry.lstat().st_size
    folders = [os.fspath(entry)]
    while folders:
        checkpoint()
        with suppress(OSError), os.scandir(folders.pop()) as listing:
            for found in listing:
                size += found.stat(follow_symlinks=False).st_size
                if is_plain_folder(found):
                    folders.append(found.path)
    return size
