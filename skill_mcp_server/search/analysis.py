"""Text to terms: stemmed words for languages written with spaces, character pairs for those that are not."""

import re
import unicodedata
from itertools import pairwise

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

_UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff]+")


def word_analyzer() -> TextAnalyzer:
    builder = TextAnalyzerBuilder(Tokenizer.simple())
    for step in (
        Filter.remove_long(40),
        Filter.lowercase(),
        Filter.ascii_fold(),
        Filter.stopword("english"),
        Filter.stemmer("english"),
    ):
        builder = builder.filter(step)
    return builder.build()


def separate(text: str) -> tuple[str, list[str]]:
    """The spaced part of `text`, and the character pairs of the rest."""
    if text.isascii():
        return text, []
    text = unicodedata.normalize("NFKC", text.encode(errors="replace").decode())
    runs = _UNSPACED.findall(text)
    pairs = [pair for run in runs for pair in ([a + b for a, b in pairwise(run)] or [run])]
    return (_UNSPACED.sub(" ", text) if runs else text), pairs
