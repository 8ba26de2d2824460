"""Keeps the keyword index and the vectors in step with a changing set of documents, and answers from both."""

import logging
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from skill_mcp_server.core.errors import SettingsError
from skill_mcp_server.core.text import count, shorten
from skill_mcp_server.search.background_sync import BackgroundSync
from skill_mcp_server.search.document import Documents

if TYPE_CHECKING:
    from skill_mcp_server.search.semantic import SemanticSearch
    from skill_mcp_server.search.store import Store

logger = logging.getLogger(__name__)

# Well inside the minute after which hosts give up on a call.
PATIENCE_SECONDS = 25
_BLENDED_HITS = 100
_IN_MEMORY = 2
_REMEDIES = {1: "is built again", _IN_MEMORY: "is kept in memory", 3: "skills can only be browsed or named"}


class Hits(NamedTuple):
    keys: list[str]
    notes: list[str]
    """Why they may not be the best."""


class SearchIndex:
    def __init__(self, folder: Path, feed: Callable[[], Documents], *, model: str | None = None) -> None:
        if model and not all(map(find_spec, ("numpy", "tokenizers", "onnxruntime", "huggingface_hub"))):
            raise SettingsError('--embeddings needs the `semantic` extra. In the clone: uv tool install ".[semantic]"')
        self.wait_for_vectors = False
        """Whether a search waits for the vectors too, as a one-off command has to."""
        self.model_failure: str | None = None
        self._folder = folder
        self._feed = feed
        self._model = model
        self._store: Store | None = None
        self._meaning: SemanticSearch | None = None
        self._damaged = False
        self._index_failure: str | None = None
        self._words = BackgroundSync("index", self._index_words)
        self._vectors = BackgroundSync("vectors", self._make_vectors)
        self._followers = [self._words, self._vectors] if model else [self._words]

    def refresh(self) -> None:
        """Notes that the documents may have changed."""
        for follower in self._followers:
            follower.refresh()

    def wait(self) -> None:
        """Blocks until it holds the documents as they are now."""
        for follower in self._followers:
            follower.wait()

    def search(self, text: str, *, categories: list[str], limit: int) -> Hits:
        if self.wait_for_vectors:
            self.wait()
        meaning = self._meaning if self._meaning and self._meaning.ready else None
        scores, current = self._by_words(text, categories, max(limit, _BLENDED_HITS) if meaning else limit)
        if meaning:
            scores = meaning.blended(text, scores, categories=categories)
        notes = [failure for failure in (self._index_failure, self.model_failure) if failure]
        if not current:
            left = f", with {count(self._words.remaining, 'skill')} to go" * bool(self._words.remaining)
            notes.append(f"The index is still being built{left}. Search again in a moment.")
        elif self._model and not meaning and not notes:
            notes.append("Search by meaning is still being built, so only words were matched.")
        return Hits(sorted(scores, key=lambda key: (-scores[key], key))[:limit], notes)

    def close(self) -> None:
        for follower in self._followers:
            follower.close()

    def _by_words(self, text: str, categories: list[str], limit: int) -> tuple[dict[str, float], bool]:
        """The scores, and whether the index was up to date."""

        def attempt() -> tuple[dict[str, float], bool]:
            current = self._words.wait(PATIENCE_SECONDS)
            return self._store.search(text, categories, limit) if self._store else {}, current

        try:
            return attempt()
        except BaseException as error:
            _raise_unless_damage(error)
        self._damaged = True
        self._words.refresh()
        return attempt()

    def _index_words(self) -> Iterator[int]:
        """Tries the index as it is, then a new one, then one in memory."""
        from skill_mcp_server.search.store import Store

        store = self._store = self._store or Store(self._folder)
        damaged, self._damaged = self._damaged, False
        attempt = int(damaged)
        while attempt <= _IN_MEMORY:
            try:
                if attempt:
                    store.discard(for_good=attempt == _IN_MEMORY)
                yield from store.update(self._feed())
                self._index_failure = None
                return
            except BaseException as error:
                _raise_unless_damage(error)
                # An index that another process has locked is not damaged.
                attempt = _IN_MEMORY if isinstance(error, TimeoutError) and attempt < _IN_MEMORY else attempt + 1
                failure = f"The search index cannot be used ({shorten(str(error), 300)}), and {_REMEDIES[attempt]}."
                logger.warning("%s", failure)
        self._index_failure = failure

    def _make_vectors(self) -> Iterator[int]:
        from skill_mcp_server.search.semantic import SemanticSearch

        assert self._model
        try:
            self._meaning = self._meaning or SemanticSearch(self._model, self._folder.parent)
            yield from self._meaning.update(self._feed())
            self.model_failure = None
        except Exception as error:  # Each library behind a model has errors of its own.
            cause = shorten(str(error), 300).rstrip(".")
            self.model_failure = f"--embeddings {self._model} cannot be used, so only words are matched: {cause}."
            logger.error("%s", self.model_failure)


def _raise_unless_damage(error: BaseException) -> None:
    # A damaged index makes tantivy panic, and a panic is no `Exception`.
    if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
        raise error
