"""The index on disk, which every server with the same documents shares."""

import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import tantivy
from filelock import FileLock

from skill_mcp_server.search import ranking
from skill_mcp_server.search.document import Documents

# A commit frees the writer's memory, and lets another server take its turn.
_BATCH = 500
_WRITER_BYTES = 30_000_000
# A process that holds the lock for longer has been suspended.
LOCK_SECONDS = 120


class Store:
    def __init__(self, folder: Path) -> None:
        self._folder: Path | None = folder / f"v{ranking.VERSION}"
        self._index: tantivy.Index | None = None

    def update(self, documents: Documents) -> Iterator[int]:
        """Makes the index hold just `documents`, yielding after each step how many are still to be added."""
        while True:
            with self._locked():
                index = self._index = self._index or self._open()
                index.reload()
                held = _keys(index)
                missing = [key for key in documents if key not in held]
                if missing or len(held) > len(documents):
                    _write(index, {key: documents[key] for key in missing[:_BATCH]}, held - documents.keys())
            yield max(0, len(missing) - _BATCH)
            if len(missing) <= _BATCH:
                return

    def search(self, text: str, categories: list[str], limit: int) -> dict[str, float]:
        if self._index is None:
            return {}
        searcher = self._index.searcher()
        hits = searcher.search(ranking.to_query(text, categories), limit, count=False).hits
        return {str(searcher.doc(address)["key"][0]): score for score, address in hits}

    def discard(self, *, for_good: bool = False) -> None:
        """Starts afresh: on disk, or `for_good` in memory."""
        self._index = None
        if for_good:
            self._folder = None
        elif self._folder:
            with self._locked():
                shutil.rmtree(self._folder, ignore_errors=True)

    def _locked(self) -> AbstractContextManager[object]:
        if self._folder is None:
            return nullcontext()
        self._folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self._folder.with_suffix(".lock"), timeout=LOCK_SECONDS)

    def _open(self) -> tantivy.Index:
        index = tantivy.Index(ranking.SCHEMA, str(self._folder) if self._folder else None)
        index.config_reader(reload_policy="manual")
        ranking.register_analyzers(index)
        return index


def _keys(index: tantivy.Index) -> set[str]:
    # Without the filter, the keys of deleted documents would be listed too.
    return {key for key, _ in index.searcher().terms_with_prefix("key", "", tantivy.Query.all_query())}


def _write(index: tantivy.Index, added: Documents, removed: set[str]) -> None:
    with index.writer(_WRITER_BYTES, num_threads=1) as writer:
        for key in removed:
            writer.delete_documents_by_term("key", key)
        for key, load in added.items():
            writer.add_document(ranking.to_indexed(key, load()))
    index.reload()
