"""What is searched."""

from collections.abc import Callable, Mapping
from typing import NamedTuple


class Document(NamedTuple):
    summary: str
    keywords: str
    body: str
    category: str


Documents = Mapping[str, Callable[[], Document]]
"""By key. A document that changes gets a new key."""
