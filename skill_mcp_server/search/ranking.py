"""What is indexed of a document, and how a request is scored against it."""

import re

import tantivy
from tantivy import Occur, Query

from skill_mcp_server.core.text import encodable
from skill_mcp_server.search.analysis import separate, topic_words, word_analyzer, word_pairs
from skill_mcp_server.search.document import Document

VERSION = 3
"""Of everything in this module and in `analysis` that decides what an index holds."""

_WORD_WEIGHTS = {"summary": 1.0, "body": 1.5}
_PHRASE_WEIGHTS = {"summary_phrases": 0.4, "body_phrases": 0.3}
_PAIR_WEIGHTS = {"summary_pairs": 3.0, "body_pairs": 0.25}
_BODY_CHARS = 100_000
_OPENING_CHARS = 5000
_QUERY_CHARS = 10_000
# A description that says what the skill is not for names the very words of the requests that it should not get.
_EXCLUSION = re.compile(
    r"(?:\b(?:do not use|don't use|never use|do not trigger|not for|not intended)"
    r"|(?:^|(?<=\. ))(?:it |this skill )?does not)\b.*?(?:\.\s|$)",
    re.I | re.M,
)


def build_schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_text_field("key", stored=True, tokenizer_name="raw", index_option="basic")
    builder.add_text_field("category", tokenizer_name="raw", index_option="basic")
    for name in _WORD_WEIGHTS:
        builder.add_text_field(name, tokenizer_name="words", index_option="freq")
    for name in _PHRASE_WEIGHTS | _PAIR_WEIGHTS:
        builder.add_text_field(name, tokenizer_name="whitespace", index_option="freq")
    return builder.build()


SCHEMA = build_schema()


def register_analyzers(index: tantivy.Index) -> None:
    index.register_tokenizer("words", word_analyzer())


def to_indexed(key: str, document: Document) -> tantivy.Document:
    indexed = tantivy.Document(key=key)
    summary = _EXCLUSION.sub(" ", f"{document.summary}\n{document.keywords}")
    for name, text in (("summary", summary), ("body", document.body[:_BODY_CHARS])):
        words, pairs = separate(text)
        indexed.add_text(name, words)
        indexed.add_text(f"{name}_phrases", " ".join(word_pairs(words[:_OPENING_CHARS])))
        indexed.add_text(f"{name}_pairs", " ".join(pairs))
    folders = encodable(document.category).split("/")
    for depth in range(1, len(folders) + 1):
        indexed.add_text("category", "/".join(folders[:depth]))
    return indexed


def to_query(text: str, categories: list[str]) -> Query:
    """Built from terms and never parsed, so that no character of a request is syntax."""
    words, pairs = separate(text[:_QUERY_CHARS])
    kinds = (topic_words(words), _WORD_WEIGHTS), (word_pairs(words), _PHRASE_WEIGHTS), (pairs, _PAIR_WEIGHTS)
    # This changes no order. It lets the score of a short request and a long one be weighed alike against meaning.
    scale = max(1, len({*kinds[0][0], *pairs})) ** -0.75
    clauses = [
        (Occur.Should, Query.boost_query(Query.term_query(SCHEMA, field, term, "freq"), weight * scale))
        for terms, weights in kinds
        for term in dict.fromkeys(terms)
        for field, weight in weights.items()
    ]
    query = Query.boolean_query(clauses)
    if not categories:
        return query
    within = Query.const_score_query(Query.term_set_query(SCHEMA, "category", list(map(encodable, categories))), 0)
    return Query.boolean_query([(Occur.Must, query), (Occur.Must, within)])
