"""Decides what is indexed of a document, and how a request is scored against it."""

import re

import tantivy
from tantivy import Occur, Query

from skill_mcp_server.core.text import encodable
from skill_mcp_server.search.analysis import (
    SplitText,
    plain_words,
    split_by_script,
    topic_words,
    word_analyzer,
    word_pairs,
)
from skill_mcp_server.search.document import Document

VERSION = 4
"""The version of everything in this module and in `analysis` that decides what an index holds."""

# These fields are not scored. They hold a summary's unstemmed words, forwards and backwards, for `spelling`.
# With the body's words too, far more right words would be taken for typing errors.
SPELLINGS = "spellings"
REVERSED_SPELLINGS = "reversed_spellings"

SUMMARY_PHRASES = "summary_phrases"

# The weight of a match in each field: of a word, of two neighbouring words, and of two neighbouring characters.
WORD_WEIGHTS = {"summary": 1.0, "body": 1.5}
_PHRASE_WEIGHTS = {SUMMARY_PHRASES: 0.4, "body_phrases": 0.3}
_PAIR_WEIGHTS = {"summary_pairs": 3.0, "body_pairs": 0.25}
# Scores are scaled by this power of the number of a request's terms. That changes no order. It lets the score of a
# short request and a long one be weighed alike against meaning.
_LENGTH_EXPONENT = -0.75

_MOST_BODY_CHARS = 100_000
_MOST_PHRASE_CHARS = 5000
_MOST_QUERY_CHARS = 10_000
# A description that says what the skill is not for names the very words of the requests that it should not get.
_EXCLUSION = re.compile(
    r"(?:\b(?:do not use|don't use|never use|do not trigger|not for|not intended)"  # These count anywhere,
    r"|(?:^|(?<=\. ))(?:it |this skill )?does not)\b"  # and this at the start of a sentence.
    r".*?(?:\.\s|$)",  # The rest of the sentence goes too.
    re.IGNORECASE | re.MULTILINE,
)


def _build_schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_text_field("key", stored=True, tokenizer_name="raw", index_option="basic")
    builder.add_text_field("category", tokenizer_name="raw", index_option="basic")
    for field in WORD_WEIGHTS:
        builder.add_text_field(field, tokenizer_name="words", index_option="freq")
    for field in _PHRASE_WEIGHTS | _PAIR_WEIGHTS:
        builder.add_text_field(field, tokenizer_name="whitespace", index_option="freq")
    for field in (SPELLINGS, REVERSED_SPELLINGS):
        builder.add_text_field(field, tokenizer_name="whitespace", index_option="basic")
    return builder.build()


SCHEMA = _build_schema()


def register_analyzers(index: tantivy.Index) -> None:
    index.register_tokenizer("words", word_analyzer())


def to_indexed(key: str, document: Document) -> tantivy.Document:
    """Returns the fields that the index holds for `document`."""
    indexed = tantivy.Document(key=key)
    summary = _EXCLUSION.sub(" ", f"{document.summary}\n{document.keywords}")
    _add_text(indexed, field="summary", text=summary)
    _add_text(indexed, field="body", text=document.body[:_MOST_BODY_CHARS])
    words = plain_words(split_by_script(summary).spaced)
    spellings = " ".join(word for word in words if word.isalpha())
    indexed.add_text(SPELLINGS, spellings)
    indexed.add_text(REVERSED_SPELLINGS, spellings[::-1])

    # A document in `a/b` is also in `a`.
    folders = encodable(document.category).split("/")
    for depth in range(1, len(folders) + 1):
        indexed.add_text("category", "/".join(folders[:depth]))
    return indexed


def split_request(text: str) -> SplitText:
    return split_by_script(text[:_MOST_QUERY_CHARS])


def to_query(parts: SplitText, *, categories: list[str]) -> Query:
    """Builds the query for a request from its terms. Nothing is parsed, so no character of a request is syntax."""
    words = topic_words(parts.spaced)
    term_count = len({*words, *parts.character_pairs})
    scale = max(1, term_count) ** _LENGTH_EXPONENT

    clauses = _clauses(words, weights=WORD_WEIGHTS, scale=scale)
    clauses += _clauses(word_pairs(parts.spaced), weights=_PHRASE_WEIGHTS, scale=scale)
    clauses += _clauses(parts.character_pairs, weights=_PAIR_WEIGHTS, scale=scale)
    query = Query.boolean_query(clauses)
    if not categories:
        return query

    in_categories = Query.term_set_query(SCHEMA, "category", [encodable(category) for category in categories])
    unscored = Query.const_score_query(in_categories, 0)
    return Query.boolean_query([(Occur.Must, query), (Occur.Must, unscored)])


def _add_text(indexed: tantivy.Document, *, field: str, text: str) -> None:
    parts = split_by_script(text)
    phrases = word_pairs(parts.spaced[:_MOST_PHRASE_CHARS])
    indexed.add_text(field, parts.spaced)
    indexed.add_text(f"{field}_phrases", " ".join(phrases))
    indexed.add_text(f"{field}_pairs", " ".join(parts.character_pairs))


def _clauses(terms: list[str], *, weights: dict[str, float], scale: float) -> list[tuple[Occur, Query]]:
    """Returns an optional clause for each distinct term in each of the weighted fields."""
    clauses = []
    for term in dict.fromkeys(terms):
        for field, weight in weights.items():
            match = Query.term_query(SCHEMA, field, term, "freq")
            clauses.append((Occur.Should, Query.boost_query(match, weight * scale)))
    return clauses
