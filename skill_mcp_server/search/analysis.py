"""Text to terms: stemmed words for languages written with spaces, character pairs for those that are not."""

import re
import unicodedata
from itertools import pairwise

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

from skill_mcp_server.core.text import encodable

_UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff]+")
# The tokenizer drops symbols, which would make C, C# and C++ one word.
_SPELLED = {"#": "sharp ", "++": "pp "}
_SYMBOLIC_NAME = re.compile(r"#(?<=(?<![A-Za-z0-9])[CcFf]#)|\+\+(?<=(?<![A-Za-z0-9])[Cc]\+\+)")
# Requests are full of these and manuals are not, so they would pass for rare words that mean something.
_CONVERSATION = """
    i me my we us our you your how what which who why when where can could would should do does did have has had am were
    been want need like please help just some any so from about get got here now also m s t ve d ll re don
"""


def word_analyzer(*, for_requests: bool = False) -> TextAnalyzer:
    builder = TextAnalyzerBuilder(Tokenizer.simple())
    for step in (
        Filter.remove_long(40),
        Filter.lowercase(),
        Filter.ascii_fold(),
        Filter.stopword("english"),
        *([Filter.custom_stopword(_CONVERSATION.split())] if for_requests else []),
        Filter.stemmer("english"),
    ):
        builder = builder.filter(step)
    return builder.build()


_WORDS, _TOPIC_WORDS = word_analyzer(), word_analyzer(for_requests=True)


def topic_words(spaced: str) -> list[str]:
    """A request that has no other words keeps those of conversation."""
    return _TOPIC_WORDS.analyze(spaced) or _WORDS.analyze(spaced)


def word_pairs(spaced: str) -> list[str]:
    return list(map("_".join, pairwise(_WORDS.analyze(spaced))))


def separate(text: str) -> tuple[str, list[str]]:
    """The spaced part of `text`, and the character pairs of the rest."""
    text = _SYMBOLIC_NAME.sub(lambda found: _SPELLED[found[0]], text)
    if text.isascii():
        return text, []
    text = unicodedata.normalize("NFKC", encodable(text))
    runs = _UNSPACED.findall(text)
    pairs = [pair for run in runs for pair in ([a + b for a, b in pairwise(run)] or [run])]
    return (_UNSPACED.sub(" ", text) if runs else text), pairs
