"""Keeps the keyword index on disk, where every server with the same documents shares it."""

import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import tantivy
from filelock import FileLock

from skill_mcp_server.search import ranking
from skill_mcp_server.search.document import Documents

# A commit frees the writer's memory, and lets another server take its turn.
_DOCUMENTS_PER_COMMIT = 500
_WRITER_BYTES = 30_000_000
# A process that holds the lock for longer has been suspended.
LOCK_SECONDS = 120


class Store:
    """Updates and searches one tantivy index."""

    def __init__(self, folder: Path) -> None:
        self._folder: Path | None = folder / f"v{ranking.VERSION}"
        """None once the index is kept in memory."""
        self._index: tantivy.Index | None = None

    def update(self, documents: Documents) -> Iterator[int]:
        """Makes the index hold just `documents`, yielding after each step how many are still to be added."""
        while True:
            with self._locked():
                remaining = self._commit_next_batch(documents)
            yield remaining
            if remaining == 0:
                return

    def search(self, text: str, *, categories: list[str], limit: int) -> dict[str, float]:
        """Returns the scores of the best documents, by key."""
        if self._index is None:
            return {}
        searcher = self._index.searcher()
        result = searcher.search(ranking.to_query(text, categories=categories), limit, count=False)
        scores = {}
        for score, address in result.hits:
            (key,) = searcher.doc(address)["key"]
            scores[str(key)] = score
        return scores

    def clear(self) -> None:
        """Deletes the index, so that the next update builds a new one."""
        self._index = None
        if self._folder is not None:
            with self._locked():
                shutil.rmtree(self._folder, ignore_errors=True)

    def move_to_memory(self) -> None:
        """Leaves the index on disk alone from now on. The next update builds one in memory."""
        self._index = None
        self._folder = None

    def _commit_next_batch(self, documents: Documents) -> int:
        """Removes the stale documents and adds some of the missing ones. Returns how many are still missing."""
        if self._index is None:
            self._index = self._open()
        index = self._index
        index.reload()

        held = _keys_in(index)
        stale = held - documents.keys()
        missing = [key for key in documents if key not in held]
        batch = missing[:_DOCUMENTS_PER_COMMIT]
        if batch or stale:
            with index.writer(_WRITER_BYTES, num_threads=1) as writer:
                for key in stale:
                    writer.delete_documents_by_term("key", key)
                for key in batch:
                    load = documents[key]
                    writer.add_document(ranking.to_indexed(key, load()))
            index.reload()
        return len(missing) - len(batch)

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


def _keys_in(index: tantivy.Index) -> set[str]:
    # Without the filter, the keys of deleted documents would be listed too.
    only_live = tantivy.Query.all_query()
    return {key for key, _count in index.searcher().terms_with_prefix("key", "", only_live)}
