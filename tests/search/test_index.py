"""Tests that the keyword index follows its documents, is shared, and survives damage."""

import threading
from contextlib import closing
from functools import partial

import pytest
from filelock import FileLock

from skill_mcp_server.search.document import Document
from skill_mcp_server.search.index import SearchIndex
from tests.support import PATIENCE


class Shelf:
    """Feeds texts to an index, and notes which of them it loads."""

    def __init__(self, folder, **texts):
        self.folder = folder
        self.texts = texts
        self.loaded = []

    def open(self):
        return closing(SearchIndex(self.folder, self.documents))

    def documents(self):
        return {key: partial(self.load, key) for key in self.texts}

    def load(self, key):
        self.loaded.append(key)
        return Document(summary="", keywords="", body=self.texts[key], category="")


def keys(index, text):
    return index.search(text, categories=[], limit=10).keys


def test_only_what_changed_is_indexed_and_it_lasts_between_starts(tmp_path):
    shelf = Shelf(tmp_path, a="apples", b="bananas")
    with shelf.open() as index:
        assert keys(index, "apple") == ["a"]
        shelf.texts = {"b": "bananas", "c": "apple pie"}
        index.refresh()
        assert keys(index, "apple") == ["c"]
    shelf.texts["a"] = "apricots"
    with shelf.open() as index:
        assert keys(index, "apricot") == ["a"]
    assert shelf.loaded == ["a", "b", "c", "a"]


@pytest.mark.parametrize("pattern", ["meta.json", "*.term", "*.idx", "*.store", "*.fieldnorm"])
def test_a_damaged_index_is_rebuilt(tmp_path, pattern):
    shelf = Shelf(tmp_path, a="apples")
    with shelf.open() as index:
        assert index.wait(timeout=PATIENCE)
    for file in tmp_path.rglob(pattern):
        data = file.read_bytes()
        third = len(data) // 3
        file.write_bytes(b"\xff" * third + data[third:])
    with shelf.open() as index:
        assert keys(index, "apple") == ["a"]


def test_an_index_that_cannot_be_written_is_kept_in_memory(tmp_path):
    (tmp_path / "file").touch()
    with Shelf(tmp_path / "file/index", a="apples").open() as index:
        assert keys(index, "apple") == ["a"]


def test_servers_that_share_an_index_add_each_document_once(tmp_path):
    shelf = Shelf(tmp_path, **{f"k{n}": f"word{n}" for n in range(1200)})
    found = []

    def serve():
        with shelf.open() as index:
            found.append(keys(index, "word1100"))

    servers = [threading.Thread(target=serve, daemon=True) for _ in range(3)]
    for server in servers:
        server.start()
    for server in servers:
        server.join(PATIENCE)
    assert found == [["k1100"]] * 3
    assert len(shelf.loaded) == 1200


def test_an_index_that_stays_locked_is_said_to_be_behind_and_then_kept_in_memory(tmp_path, monkeypatch):
    shelf = Shelf(tmp_path, a="apples")
    with shelf.open() as first:
        assert first.wait(timeout=PATIENCE)
    monkeypatch.setattr("skill_mcp_server.search.index.PATIENCE_SECONDS", 0)
    (index_folder,) = tmp_path.glob("v*/")
    lock = FileLock(index_folder.with_suffix(".lock"), timeout=PATIENCE)
    with shelf.open() as waiting, lock:
        assert "still being built" in waiting.search("apple", categories=[], limit=1).notes[0]

    monkeypatch.setattr("skill_mcp_server.search.store.LOCK_SECONDS", 0)
    with shelf.open() as index, lock:
        assert index.wait(timeout=PATIENCE)
        assert keys(index, "apple") == ["a"]
    assert list(tmp_path.rglob("meta.json"))


def test_an_index_that_cannot_be_built_at_all_says_so(tmp_path):
    def load():
        return 1 / 0

    with closing(SearchIndex(tmp_path, lambda: {"a": load})) as index:
        hits = index.search("a", categories=[], limit=1)
    assert "(division by zero), and skills can only be browsed" in hits.notes[0]
