"""Defines the plain documents that are searched."""

from collections.abc import Callable, Mapping
from typing import NamedTuple


class Document(NamedTuple):
    """Holds the text by which one item can be found."""

    summary: str
    """The name and description. This is the only part that is embedded."""
    keywords: str
    body: str
    category: str
    """A path such as `office/slides`, to which a search can be limited."""


Documents = Mapping[str, Callable[[], Document]]
"""The function that loads each document, by the document's key. A document that changes gets a new key."""
