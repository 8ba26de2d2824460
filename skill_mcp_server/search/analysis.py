"""Turns text into terms: stemmed words for languages written with spaces, character pairs for those that are not."""

import re
import unicodedata
from itertools import pairwise
from typing import NamedTuple

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

from skill_mcp_server.core.text import encodable

_LONG_WORD_BYTES = 40
# Chinese, Japanese and Korean.
_UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff]+")
# The tokenizer drops symbols, which would make C, C# and C++ one word.
_SPELLED_SYMBOLS = {"#": "sharp ", "++": "pp "}
_SYMBOL_IN_NAME = re.compile(
    r"#(?<=(?<![A-Za-z0-9])[CcFf]#)"  # The # of C# or F#.
    r"|\+\+(?<=(?<![A-Za-z0-9])[Cc]\+\+)"  # The ++ of C++.
)
# Requests are full of these and manuals are not, so they would pass for rare words that mean something.
_CONVERSATIONAL_WORDS = """
    i me my we us our you your how what which who why when where can could would should do does did have has had am were
    been want need like please help just some any so from about get got here now also m s t ve d ll re don
""".split()


class SplitText(NamedTuple):
    """Holds a text in two parts, according to whether its script is written with spaces."""

    spaced: str
    character_pairs: list[str]
    """Each two neighbouring characters of the unspaced part."""


def _plain_word_builder() -> TextAnalyzerBuilder:
    builder = TextAnalyzerBuilder(Tokenizer.simple())
    builder = builder.filter(Filter.remove_long(_LONG_WORD_BYTES))
    builder = builder.filter(Filter.lowercase())
    builder = builder.filter(Filter.ascii_fold())
    return builder.filter(Filter.stopword("english"))


def word_analyzer(*, for_requests: bool = False) -> TextAnalyzer:
    """Returns an analyzer that splits text into stemmed words, and drops the stop words."""
    builder = _plain_word_builder()
    if for_requests:
        builder = builder.filter(Filter.custom_stopword(_CONVERSATIONAL_WORDS))
    builder = builder.filter(Filter.stemmer("english"))
    return builder.build()


_PLAIN_ANALYZER = _plain_word_builder().build()
_DOCUMENT_ANALYZER = word_analyzer()
_REQUEST_ANALYZER = word_analyzer(for_requests=True)


def plain_words(spaced: str) -> list[str]:
    """Returns the words as they are before stemming: in lower case, without accents and without the stop words."""
    return _PLAIN_ANALYZER.analyze(spaced)


def stem(word: str) -> str:
    """Returns the term under which one of the `plain_words` is indexed."""
    return "".join(_DOCUMENT_ANALYZER.analyze(word))


def is_conversational(word: str) -> bool:
    return word in _CONVERSATIONAL_WORDS


def topic_words(spaced: str) -> list[str]:
    """Returns the words of a request without the conversational ones, unless it has no others."""
    return _REQUEST_ANALYZER.analyze(spaced) or _DOCUMENT_ANALYZER.analyze(spaced)


def word_pairs(spaced: str) -> list[str]:
    """Returns each two neighbouring words as one term, such as `pull_request`."""
    words = _DOCUMENT_ANALYZER.analyze(spaced)
    return list(map("_".join, pairwise(words)))


def split_by_script(text: str) -> SplitText:
    text = _SYMBOL_IN_NAME.sub(_spell_symbol, text)
    if text.isascii():
        return SplitText(spaced=text, character_pairs=[])

    text = unicodedata.normalize("NFKC", encodable(text))
    pairs: list[str] = []
    for run in _UNSPACED.findall(text):
        if len(run) == 1:
            pairs.append(run)
        else:
            pairs += [first + second for first, second in pairwise(run)]
    if pairs:
        text = _UNSPACED.sub(" ", text)
    return SplitText(spaced=text, character_pairs=pairs)


def _spell_symbol(match: re.Match[str]) -> str:
    return _SPELLED_SYMBOLS[match.group()]
