"""Keeps the keyword index and the vectors in step with a changing set of documents, and answers from both."""

import logging
import time
from collections.abc import Callable, Iterator
from enum import Enum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.text import count, shorten
from skill_mcp_server.search.background_sync import BackgroundSync
from skill_mcp_server.search.document import Documents
from skill_mcp_server.search.extra import require_package

if TYPE_CHECKING:
    from skill_mcp_server.search.semantic import SemanticSearch
    from skill_mcp_server.search.store import Store

logger = logging.getLogger(__name__)

# Well inside the minute after which hosts give up on a call.
PATIENCE_SECONDS = 25
# A model that failed, perhaps for want of a network or of disk space, is tried again by a search this much later.
MODEL_RETRY_SECONDS = 60
# Meaning can reorder the keyword hits, so more of them are fetched than were asked for.
_BLENDED_HITS = 100
_MOST_CAUSE_CHARS = 300


class Hits(NamedTuple):
    """Holds the answer to a search."""

    keys: list[str]
    """The documents' keys, the best first."""
    notes: list[str]
    """Why they may not be the best."""
    corrections: dict[str, str]
    """The word that was searched for instead, by each mistyped one."""


class _KeywordScores(NamedTuple):
    by_key: dict[str, float]
    corrections: dict[str, str]
    note: str | None
    """Why the scores may be incomplete."""


class _Remedy(Enum):
    """Lists what is done, in this order, about a keyword index that fails. Each value ends the message that says so."""

    REBUILD = "is built again"
    KEEP_IN_MEMORY = "is kept in memory"
    GIVE_UP = "skills can only be browsed or named"


class SearchIndex:
    """Searches the documents that `feed` returns, which it indexes in the background."""

    def __init__(
        self,
        folder: Path,
        feed: Callable[[], Documents],
        *,
        model: str | None = None,
        wait_for_vectors: bool = False,
        give_way: Callable[[], None] = lambda: None,
    ) -> None:
        self.wait_for_vectors = wait_for_vectors
        """Whether a search waits for the vectors too, as a one-off command has to."""
        self.model_failure: str | None = None
        """Why the model cannot be used, if it cannot."""
        self._folder = folder
        self._feed = feed
        self._model = model
        self._give_way = give_way
        self._store: Store | None = None
        self._semantic: SemanticSearch | None = None
        self._index_failure: str | None = None
        self._model_tried_at = 0.0
        self._keyword_sync = BackgroundSync("index", self._update_keywords, on_failure=self._give_up_index)
        self._vector_sync = BackgroundSync("vectors", self._update_vectors, on_failure=self._give_up_model)
        self._syncs = [self._keyword_sync]
        if model:
            self._syncs.append(self._vector_sync)

    @property
    def folder(self) -> Path:
        return self._folder

    def refresh(self) -> None:
        """Notes that the documents may have changed."""
        for sync in self._syncs:
            sync.refresh()

    def wait(self, *, timeout: float | None = None) -> bool:
        """Blocks until it holds the documents as they are now.

        Returns False if either the keywords or the vectors take longer than `timeout` seconds.
        """
        return all(sync.wait(timeout) for sync in self._syncs)

    def wait_for_keywords(self) -> None:
        """Blocks until the keyword index is up to date, or has been given up or closed."""
        self._keyword_sync.wait()

    def search(
        self,
        text: str,
        *,
        categories: list[str],
        limit: int,
        asked_at: float | None = None,
        is_hidden: Callable[[str], bool] | None = None,
    ) -> Hits:
        """Returns the best documents. It blocks while the index is built, but not past `PATIENCE_SECONDS`.

        They count from `asked_at`, on the monotonic clock, so that the time spent in a queue is included.
        A document whose key `is_hidden` is neither found, nor used to correct a word.
        """
        if self.model_failure and time.monotonic() - self._model_tried_at >= MODEL_RETRY_SECONDS:
            self._model_tried_at = time.monotonic()
            self._vector_sync.refresh()
        if self.wait_for_vectors:
            self.wait()
        if asked_at is None or self.wait_for_vectors:
            asked_at = time.monotonic()
        keyword_scores = partial(self._keyword_scores, text, is_hidden, categories=categories, asked_at=asked_at)

        semantic = self._semantic
        model_note = self.model_failure
        if semantic is not None and semantic.ready:
            keywords = keyword_scores(limit=max(limit, _BLENDED_HITS))
            scores = keywords.by_key
            try:
                scores = semantic.blended(text, scores, categories=categories)
            except BaseException as error:
                if not _is_library_failure(error):
                    raise
                model_note = self._model_failure_for(error)
        else:
            keywords = keyword_scores(limit=limit)
            scores = keywords.by_key
            if self._model and not model_note and not keywords.note:
                model_note = "Search by meaning is still being built, so only words were matched."

        shown = [key for key in scores if not (is_hidden and is_hidden(key))]
        best_first = sorted(shown, key=lambda key: (-scores[key], key))
        notes = [note for note in (keywords.note, model_note) if note]
        return Hits(keys=best_first[:limit], notes=notes, corrections=keywords.corrections)

    def close(self) -> None:
        for sync in self._syncs:
            sync.close()

    def _keyword_scores(
        self, text: str, is_hidden: Callable[[str], bool] | None, *, categories: list[str], limit: int, asked_at: float
    ) -> _KeywordScores:
        """Searches the keyword index. If that fails, has it built again and searches once more."""
        if self._index_failure:
            self._keyword_sync.refresh()  # The trouble may have passed.
        for _attempt in range(2):
            note = self._note_after_waiting(asked_at + PATIENCE_SECONDS - time.monotonic())
            if self._store is None:
                break
            try:
                matches = self._store.search(text, categories=categories, limit=limit, is_hidden=is_hidden)
                return _KeywordScores(by_key=matches.scores, corrections=matches.corrections, note=note)
            except BaseException as error:
                if not _is_library_failure(error):
                    raise
                note = note or _index_failure(error, _Remedy.REBUILD)
                self._keyword_sync.refresh()
        return _KeywordScores(by_key={}, corrections={}, note=note)

    def _note_after_waiting(self, seconds: float) -> str | None:
        """Waits for the keyword index, and returns a note if it is not complete even then."""
        if self._keyword_sync.wait(max(0, seconds)):
            return self._index_failure
        progress = ""
        if remaining := self._keyword_sync.remaining:
            progress = f", with {count(remaining, 'skill')} to go"
        return f"The index is still being built{progress}. Search again in a moment."

    def _update_keywords(self) -> Iterator[int]:
        """Tries the index as it is, then a new one, then one in memory."""
        # Importing tantivy and filelock takes 20 ms.
        from skill_mcp_server.search.store import Store  # noqa: PLC0415

        if self._store is None:
            self._store = Store(self._folder, give_way=self._give_way)
        remedy: _Remedy | None = None
        if self._store.is_damaged:
            remedy = _Remedy.REBUILD

        while True:
            try:
                if remedy is _Remedy.REBUILD:
                    self._store.clear()
                elif remedy is _Remedy.KEEP_IN_MEMORY:
                    self._store.move_to_memory()
                yield from self._store.update(self._feed())
                self._index_failure = None
                return
            except BaseException as error:
                remedy = _next_remedy(error, tried=remedy)
                if remedy is _Remedy.GIVE_UP or not _is_library_failure(error):
                    raise
                logger.warning("%s", _index_failure(error, remedy))

    def _give_up_index(self, error: BaseException) -> None:
        self._index_failure = _index_failure(error, _Remedy.GIVE_UP)
        logger.warning("%s", self._index_failure)

    def _update_vectors(self) -> Iterator[int]:
        assert self._model
        if self._semantic is None:
            require_package("numpy")
            require_package("tokenizers")
            # It needs the optional `semantic` extra.
            from skill_mcp_server.search.semantic import SemanticSearch  # noqa: PLC0415

            self._semantic = SemanticSearch(self._model, cache_folder=self._folder.parent)
        yield from self._semantic.update(self._feed())
        self.model_failure = None

    def _give_up_model(self, error: BaseException) -> None:
        failure = self._model_failure_for(error)
        if failure != self.model_failure:
            logger.error("%s", failure)
        self._model_tried_at = time.monotonic()
        self.model_failure = failure

    def _model_failure_for(self, error: BaseException) -> str:
        cause = str(error)
        if not isinstance(error, Error):
            # The message alone may be empty, or a bare key.
            cause = shorten(f"{type(error).__name__}: {error}", _MOST_CAUSE_CHARS)
        return f"--embeddings {self._model} cannot be used, so only words are matched: {cause}"


def _is_library_failure(error: BaseException) -> bool:
    # Libraries written in Rust panic at a damaged file, and a panic is no `Exception`.
    return isinstance(error, Exception) or type(error).__name__ == "PanicException"


def _index_failure(error: BaseException, remedy: _Remedy) -> str:
    return f"The search index cannot be used ({shorten(str(error), _MOST_CAUSE_CHARS)}), and {remedy.value}."


def _next_remedy(error: BaseException, *, tried: _Remedy | None) -> _Remedy:
    if tried is _Remedy.KEEP_IN_MEMORY:
        return _Remedy.GIVE_UP
    if tried is _Remedy.REBUILD:
        return _Remedy.KEEP_IN_MEMORY
    if isinstance(error, TimeoutError):
        # An index that another process has locked is not damaged.
        return _Remedy.KEEP_IN_MEMORY
    return _Remedy.REBUILD
