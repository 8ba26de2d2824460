"""Tests that a typing error is forgiven, and that a right word is left alone."""

from contextlib import closing
from functools import partial

import pytest

from skill_mcp_server.search.document import Document
from skill_mcp_server.search.index import SearchIndex

SUMMARIES = {
    "cluster": "Kubernetes deployment with Python.",
    "web": "Write React hooks for a booking form.",
    "home": "Sell a house in the world market, or write a string.",
    "java": "Spring Boot services, and string handling.",
    "report": "Квартальный отчёт. Résumé for oauth2.",
}


def index_of(folder, summaries):
    def load(key):
        return Document(summary=summaries[key], keywords="", body="Mind the contrast of a marker.", category="")

    return closing(SearchIndex(folder, lambda: {key: partial(load, key) for key in summaries}))


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    with index_of(tmp_path_factory.mktemp("index"), SUMMARIES) as index:
        yield partial(index.search, categories=[], limit=5)


def test_any_one_slip_in_a_long_word_is_forgiven(search):
    word = "deployment"
    slips = set()
    for position in range(len(word)):
        start, letter, rest = word[:position], word[position], word[position + 1 :]
        slips |= {start + rest, f"{start}x{rest}", f"{start}x{letter}{rest}", start + rest[:1] + letter + rest[1:]}
    assert [typed for typed in slips if search(typed).keys != ["cluster"]] == []


@pytest.mark.parametrize(
    ("request_text", "key", "corrections"),
    [
        ("Pyhton", "cluster", {"pyhton": "python"}),
        ("pythn", "cluster", {"pythn": "python"}),
        ("reactt", "web", {"reactt": "react"}),
        ("帮我写 kuberntes", "cluster", {"kuberntes": "kubernetes"}),
        ("квартальнй", "report", {"квартальнй": "квартальный"}),
        ("résmué", "report", {"resmue": "resume"}),
        ("reakt hooks", "web", {"reakt": "react"}),
        ("sring boot", "java", {"sring": "spring"}),
        ("sring handling", "java", {"sring": "string"}),
    ],
)
def test_a_mistyped_word_is_read_as_the_likeliest(search, request_text, key, corrections):
    hits = search(request_text)
    assert (hits.keys[0], hits.corrections) == (key, corrections)


@pytest.mark.parametrize("word", ["horse", "cooking", "reach", "farm", "zebra", "oauth3", "would market"])
def test_a_right_word_that_is_absent_is_not_read_as_another(search, word):
    assert search(word).corrections == {}


def test_a_word_that_only_a_body_has_is_no_typing_error(tmp_path):
    with index_of(tmp_path, {"law": "Draft a contract."}) as index:
        assert index.search("contrast", categories=[], limit=5).corrections == {}


def test_only_the_first_twenty_unknown_words_are_tried(search):
    unknown = [f"zzz{letter}" for letter in "abcdefghijklmnopqrst"]
    assert search(" ".join([*unknown[1:], "kuberntes"])).keys == ["cluster"]
    assert search(" ".join([*unknown, "kuberntes"])).keys == []


def test_a_removed_document_lends_no_words(tmp_path):
    summaries = dict(SUMMARIES)
    with index_of(tmp_path, summaries) as index:
        assert index.search("kuberntes", categories=[], limit=5).keys == ["cluster"]
        del summaries["cluster"]
        index.refresh()
        assert index.search("kuberntes", categories=[], limit=5).corrections == {}
