"""How near in meaning each document is to a request, added to its keyword score."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skill_mcp_server.core.names import digest
from skill_mcp_server.search.bert import Array
from skill_mcp_server.search.document import Documents
from skill_mcp_server.search.encoder import Encoder
from skill_mcp_server.search.vectors import VectorCache

# Each model has a scale of its own, so nearness is counted in standard deviations above the average document.
_WEIGHT = 0.3
_NEAR_ENOUGH_ALONE = 2.0
_MOST_ADDED = 100
# In a small library, these stand in for the documents that have nothing to do with a request.
_UNRELATED = """
    Prune an apple tree in winter. Tune a violin by ear. The rules of cricket. Bake rye bread. Tides and the moon.
    Knit a woollen scarf. Train a puppy to sit. The fall of the Roman empire. Mend a bicycle's chain. Plan a wedding.
    Breathing for a long swim. Fold a paper crane. Tell birds by their song. Lay a stone wall. Openings in chess
"""


class _Table(NamedTuple):
    rows: dict[str, int]
    """By key. The unrelated texts' rows come after these."""
    categories: list[str]
    vectors: Array


class SemanticSearch:
    def __init__(self, model: str, cache: Path) -> None:
        self._encoder = Encoder(model)
        dimensions = len(self._encoder.encode("size"))
        self._vectors = VectorCache(cache / f"vectors-{self._encoder.identity}.sqlite3", dimensions=dimensions)
        self._table: _Table | None = None

    @property
    def ready(self) -> bool:
        return self._table is not None

    def update(self, documents: Documents) -> Iterator[int]:
        """Yields how many are left. Until it ends, searches use the documents as they were."""
        old, categories, vectors = self._table, [], []
        for key, load in documents.items():
            if old and key in old.rows:
                categories.append(old.categories[old.rows[key]])
                vectors.append(old.vectors[old.rows[key]])
                continue
            document = load()
            categories.append(f"{document.category}/")
            vectors.append(self._vector_of(document.summary))
            yield len(documents) - len(vectors)
        vectors += [self._vector_of(text.strip()) for text in _UNRELATED.split(".")]
        self._table = _Table({key: row for row, key in enumerate(documents)}, categories, np.array(vectors, np.float32))

    def blended(self, text: str, scores: dict[str, float], *, categories: list[str]) -> dict[str, float]:
        table = self._table
        if table is None or not self._encoder.can_read(text):
            return scores
        cosines = table.vectors @ self._encoder.encode(text)
        nearness = (cosines - cosines.mean()) / cosines.std()
        keys, within = list(table.rows), tuple(f"{each}/" for each in categories) or ""
        near = np.flatnonzero(nearness[: len(keys)] >= _NEAR_ENOUGH_ALONE)
        added = sorted(
            (row for row in near if table.categories[row].startswith(within)), key=lambda row: -nearness[row]
        )
        return {
            key: score + (_WEIGHT * float(nearness[table.rows[key]]) if key in table.rows else 0)
            for key, score in ({keys[row]: 0.0 for row in added[:_MOST_ADDED]} | scores).items()
        }

    def _vector_of(self, text: str) -> Array:
        known = self._vectors.get(name := digest(text))
        return self._vectors.put(name, self._encoder.encode(text)) if known is None else known
