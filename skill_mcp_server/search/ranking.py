"""What is indexed of a document, and how a request is scored against it."""

import tantivy
from tantivy import Occur, Query

from skill_mcp_server.search.analysis import separate, word_analyzer
from skill_mcp_server.search.document import Document

VERSION = 1
"""Of everything in this module and in `analysis` that decides what an index holds."""

_WORD_WEIGHTS = {"summary": 1.0, "body": 1.25}
_PAIR_WEIGHTS = {"summary_pairs": 6.0, "body_pairs": 0.5}
_BODY_CHARS = 100_000
_QUERY_CHARS = 10_000


def build_schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_text_field("key", stored=True, tokenizer_name="raw", index_option="basic")
    builder.add_text_field("category", tokenizer_name="raw", index_option="basic")
    for name in _WORD_WEIGHTS:
        builder.add_text_field(name, tokenizer_name="words", index_option="freq")
    for name in _PAIR_WEIGHTS:
        builder.add_text_field(name, tokenizer_name="whitespace", index_option="freq")
    return builder.build()


SCHEMA = build_schema()


def register_analyzers(index: tantivy.Index) -> None:
    index.register_tokenizer("words", word_analyzer())


def to_indexed(key: str, document: Document) -> tantivy.Document:
    indexed = tantivy.Document(key=key)
    for name, text in (("summary", f"{document.summary}\n{document.keywords}"), ("body", document.body[:_BODY_CHARS])):
        words, pairs = separate(text)
        indexed.add_text(name, words)
        indexed.add_text(f"{name}_pairs", " ".join(pairs))
    folders = document.category.split("/")
    for depth in range(1, len(folders) + 1):
        indexed.add_text("category", "/".join(folders[:depth]))
    return indexed


def to_query(text: str, categories: list[str]) -> Query:
    """Built from terms and never parsed, so that no character of a request is syntax."""
    words, pairs = separate(text[:_QUERY_CHARS])
    clauses = [
        (Occur.Should, Query.boost_query(Query.term_query(SCHEMA, field, term, "freq"), weight))
        for terms, weights in ((word_analyzer().analyze(words), _WORD_WEIGHTS), (pairs, _PAIR_WEIGHTS))
        for term in dict.fromkeys(terms)
        for field, weight in weights.items()
    ]
    query = Query.boolean_query(clauses)
    if not categories:
        return query
    within = Query.const_score_query(Query.term_set_query(SCHEMA, "category", categories), 0)
    return Query.boolean_query([(Occur.Must, query), (Occur.Must, within)])
