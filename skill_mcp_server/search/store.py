"""Keeps the keyword index on disk, where every server with the same documents shares it."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import tantivy
from filelock import FileLock

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import Stamp, stamp
from skill_mcp_server.search import ranking, spelling
from skill_mcp_server.search.document import Documents
from skill_mcp_server.search.visible import Visible

# A commit frees the writer's memory, and lets another server take its turn.
_DOCUMENTS_PER_COMMIT = 500
_WRITER_BYTES = 30_000_000
# A process that holds the lock for longer has been suspended.
LOCK_SECONDS = 120
_SEGMENT_SUFFIXES = (".term", ".idx", ".pos", ".store", ".fast", ".fieldnorm", ".del")


class Matches(NamedTuple):
    """Holds what the index found for a request."""

    scores: dict[str, float]
    """The scores of the best documents, by key."""
    corrections: dict[str, str]
    """The word that was searched for instead, by each mistyped one."""


@dataclass
class _View:
    """Holds the index as it was after one commit."""

    searcher: tantivy.Searcher
    stamps: dict[str, Stamp | None]
    """The stamp of each file that tantivy has mapped into memory, by its path."""
    has_failed: bool = False

    @cached_property
    def keys(self) -> set[str]:
        # Without the filter, the keys of deleted documents would be listed too.
        return {key for key, _count in self.searcher.terms_with_prefix("key", "", tantivy.Query.all_query())}

    def check_files(self) -> None:
        """Raises if a file has been written to, which tantivy itself never does after a commit."""
        # Reading a mapped file that was cut short would end the process. One that was deleted can still be read.
        for path, before in self.stamps.items():
            if stamp(path) not in (before, None):
                raise Error(f"{path} has been overwritten")


class Store:
    """Updates and searches one tantivy index."""

    def __init__(self, folder: Path, *, give_way: Callable[[], None] = lambda: None) -> None:
        self._give_way = give_way
        self._folder: Path | None = folder / f"v{ranking.VERSION}"
        """None once the index is kept in memory."""
        self._index: tantivy.Index | None = None
        self._view: _View | None = None

    @property
    def is_damaged(self) -> bool:
        """Says whether a search has failed since the last update."""
        return self._view is not None and self._view.has_failed

    def update(self, documents: Documents) -> Iterator[int]:
        """Makes the index hold just `documents`, yielding after each step how many are still to be added."""
        while True:
            with self._locked():
                remaining = self._commit_next_batch(documents)
            yield remaining
            if remaining == 0:
                return

    def search(
        self, text: str, *, categories: list[str], limit: int, is_hidden: Callable[[str], bool] | None = None
    ) -> Matches:
        view = self._view
        if view is None:
            raise Error("The index is not open.")
        try:
            view.check_files()
            hidden_keys = list(filter(is_hidden, view.keys)) if is_hidden else []
            return _search(Visible(view.searcher, hidden_keys), text, categories=categories, limit=limit)
        except BaseException:  # A damaged index makes tantivy panic, and a panic is no `Exception`.
            view.has_failed = True
            raise

    def clear(self) -> None:
        """Deletes the index, so that the next update builds a new one."""
        self._index = None
        self._view = None
        if self._folder is not None:
            with self._locked():
                shutil.rmtree(self._folder, ignore_errors=True)

    def move_to_memory(self) -> None:
        """Leaves the index on disk alone from now on. The next update builds one in memory."""
        self._index = None
        self._view = None
        self._folder = None

    def _commit_next_batch(self, documents: Documents) -> int:
        """Removes the stale documents and adds some of the missing ones. Returns how many are still missing."""
        if self._index is None:
            self._index = self._open()
        index = self._index
        held = self._reload(index).keys
        stale = held - documents.keys()
        missing = [key for key in documents if key not in held]
        batch = missing[:_DOCUMENTS_PER_COMMIT]
        if batch or stale:
            # As a context manager, the writer would hide that its commit failed, as it does on a full disk.
            writer = index.writer(_WRITER_BYTES, num_threads=1)
            try:
                for key in stale:
                    writer.delete_documents_by_term("key", key)
                for key in batch:
                    self._give_way()
                    document = documents[key]()
                    self._give_way()
                    writer.add_document(ranking.to_indexed(key, document))
                writer.commit()
            finally:
                writer.wait_merging_threads()
            self._reload(index)
        return len(missing) - len(batch)

    def _reload(self, index: tantivy.Index) -> _View:
        """Lets searches see the latest commit."""
        if self._view is not None:
            self._view.check_files()
        index.reload()
        stamps = {}
        if self._folder is not None:
            stamps = {str(file): stamp(file) for file in self._folder.iterdir() if file.suffix in _SEGMENT_SUFFIXES}
        self._view = _View(index.searcher(), stamps)
        return self._view

    def _locked(self) -> AbstractContextManager[object]:
        if self._folder is None:
            return nullcontext()
        self._folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self._folder.with_suffix(".lock"), timeout=LOCK_SECONDS)

    def _open(self) -> tantivy.Index:
        if self._folder is None:
            index = tantivy.Index(ranking.SCHEMA)
        else:
            index = tantivy.Index(ranking.SCHEMA, str(self._folder))
        index.config_reader(reload_policy="manual")
        ranking.register_analyzers(index)
        return index


def _search(visible: Visible, text: str, *, categories: list[str], limit: int) -> Matches:
    request = ranking.split_request(text)
    corrections = spelling.find_corrections(request.spaced, visible)
    if corrections:
        request = request._replace(spaced=spelling.corrected(request.spaced, corrections))
    result = visible.searcher.search(
        visible.restricted(ranking.to_query(request, categories=categories)), limit, count=False
    )
    scores = {}
    for score, address in result.hits:
        (key,) = visible.searcher.doc(address)["key"]
        scores[str(key)] = score
    return Matches(scores, corrections)
