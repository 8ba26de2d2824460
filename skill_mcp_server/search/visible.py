"""Narrows the keyword index to the documents that one caller may know of."""

from tantivy import Occur, Query, Searcher

from skill_mcp_server.search.ranking import SCHEMA


class Visible:
    """Is the index less the documents with the `hidden_keys`."""

    def __init__(self, searcher: Searcher, hidden_keys: list[str]) -> None:
        self.searcher = searcher
        self._hidden = Query.term_set_query(SCHEMA, "key", hidden_keys) if hidden_keys else None

    def restricted(self, query: Query) -> Query:
        if self._hidden is None:
            return query
        return Query.boolean_query([(Occur.Must, query), (Occur.MustNot, self._hidden)])

    def has_term(self, field: str, term: str) -> bool:
        if not self.searcher.doc_freq(field, term):
            return False
        if self._hidden is None:
            return True
        query = self.restricted(Query.term_query(SCHEMA, field, term, index_option="basic"))
        return bool(self.searcher.search(query, 1, count=False).hits)

    def terms_with_prefix(self, field: str, prefix: str) -> list[tuple[str, int]]:
        """Returns each term with the number of documents that hold it. Deleted ones do not count."""
        return self.searcher.terms_with_prefix(field, prefix, self.restricted(Query.all_query()))
