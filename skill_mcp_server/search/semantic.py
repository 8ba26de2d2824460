"""Measures how near in meaning each document is to a request, and adds that to its keyword score."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.names import digest
from skill_mcp_server.search.bert import Array
from skill_mcp_server.search.document import Documents
from skill_mcp_server.search.encoder import Encoder
from skill_mcp_server.search.vectors import VectorCache

# Each model has a scale of its own, so nearness is counted in standard deviations above the average document.
_NEARNESS_WEIGHT = 0.3
_NEAR_ENOUGH_WITHOUT_KEYWORDS = 2.0
_MOST_ADDED = 100
# In a small library, these stand in for the documents that have nothing to do with a request.
_UNRELATED_SENTENCES = """
    Prune an apple tree in winter. Tune a violin by ear. The rules of cricket. Bake rye bread. Tides and the moon.
    Knit a woollen scarf. Train a puppy to sit. The fall of the Roman empire. Mend a bicycle's chain. Plan a wedding.
    Breathing for a long swim. Fold a paper crane. Tell birds by their song. Lay a stone wall. Openings in chess
""".split(".")


class _Table(NamedTuple):
    """Holds a row for each document."""

    row_by_key: dict[str, int]
    keys: list[str]
    categories: list[str]
    """Each with a slash at its end, so that a prefix matches whole folders only."""
    vectors: Array
    """The documents' vectors, followed by those of the unrelated sentences."""


class SemanticSearch:
    """Keeps a vector for each document, and compares a request with all of them."""

    def __init__(self, model: str, *, cache_folder: Path) -> None:
        self._encoder = Encoder(model)
        file = cache_folder / f"vectors-{self._encoder.identity}.sqlite3"
        self._cache = VectorCache(file, dimensions=self._encoder.dimensions)
        self._table: _Table | None = None

    @property
    def ready(self) -> bool:
        return self._table is not None

    def update(self, documents: Documents) -> Iterator[int]:
        """Embeds the new documents, and yields how many are left. Until it ends, searches use the old ones."""
        old = self._table
        categories = []
        vectors = []
        for key, load in documents.items():
            if old is not None and key in old.row_by_key:
                row = old.row_by_key[key]
                categories.append(old.categories[row])
                vectors.append(old.vectors[row])
            else:
                document = load()
                categories.append(f"{document.category}/")
                vectors.append(self._vector_of(document.summary))
                yield len(documents) - len(vectors)
        for sentence in _UNRELATED_SENTENCES:
            vectors.append(self._vector_of(sentence.strip()))
        if np.array_equal(vectors[-1], vectors[-2]):
            raise Error("Its files are damaged: it gives different texts the same vector.")

        self._table = _Table(
            row_by_key={key: row for row, key in enumerate(documents)},
            keys=list(documents),
            categories=categories,
            vectors=np.array(vectors, np.float32),
        )

    def blended(self, text: str, scores: dict[str, float], *, categories: list[str]) -> dict[str, float]:
        """Returns the keyword `scores` with nearness added, and with the documents that only meaning finds."""
        table = self._table
        if table is None or not self._encoder.can_read(text):
            return scores
        cosines = table.vectors @ self._encoder.encode(text)
        nearness = (cosines - cosines.mean()) / cosines.std()

        blended = dict.fromkeys(_nearest_keys(table, nearness, categories=categories), 0.0)
        blended.update(scores)
        for key in blended:
            row = table.row_by_key.get(key)
            if row is not None:
                blended[key] += _NEARNESS_WEIGHT * float(nearness[row])
        return blended

    def _vector_of(self, text: str) -> Array:
        text_digest = digest(text)
        vector = self._cache.get(text_digest)
        if vector is None:
            vector = self._cache.put(text_digest, self._encoder.encode(text))
        return vector


def _nearest_keys(table: _Table, nearness: Array, *, categories: list[str]) -> list[str]:
    """Returns the keys of the documents that are near enough to be hits without any keyword."""
    of_documents = nearness[: len(table.keys)]
    rows = list(np.flatnonzero(of_documents >= _NEAR_ENOUGH_WITHOUT_KEYWORDS))
    if categories:
        prefixes = tuple(f"{category}/" for category in categories)
        rows = [row for row in rows if table.categories[row].startswith(prefixes)]
    rows.sort(key=lambda row: -nearness[row])
    return [table.keys[row] for row in rows[:_MOST_ADDED]]
