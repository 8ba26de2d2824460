"""Tests that the keyword index follows its documents, is shared, and survives damage."""

import resource
import shutil
import threading
import time
from contextlib import closing, contextmanager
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


def overwrite_files(folder, content):
    for file in folder.glob("v*/*"):
        file.write_bytes(content)


LOSSES = {
    "deleted": shutil.rmtree,
    "emptied": partial(overwrite_files, content=b""),
    "overwritten": partial(overwrite_files, content=bytes(5000)),
}


@pytest.mark.parametrize("searches_first", [True, False])
@pytest.mark.parametrize("loss", LOSSES)
def test_an_index_that_is_lost_while_in_use_is_rebuilt(tmp_path, loss, searches_first):
    shelf = Shelf(tmp_path / "cache", a="apples")
    with shelf.open() as index:
        assert keys(index, "apple") == ["a"]
        LOSSES[loss](shelf.folder)
        if searches_first:
            assert keys(index, "apple") == ["a"]
        shelf.texts["b"] = "bananas"
        index.refresh()
        assert keys(index, "apple banana") == ["a", "b"]

    shelf.loaded.clear()
    with shelf.open() as index:
        assert keys(index, "apple banana") == ["a", "b"]
    assert shelf.loaded == []


@contextmanager
def no_file_grows_past(size):
    """Makes writes fail as they do on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("room", [0, 2000])
@pytest.mark.parametrize("full_from_the_start", [True, False])
def test_a_document_added_on_a_full_disk_is_found(tmp_path, room, full_from_the_start):
    shelf = Shelf(tmp_path, a="apples")
    with shelf.open() as index:
        if not full_from_the_start:
            assert keys(index, "apple") == ["a"]
        shelf.texts["b"] = " ".join(f"banana {number}" for number in range(2000))
        with no_file_grows_past(room):
            index.refresh()
            found = keys(index, "apple banana")
    assert sorted(found) == ["a", "b"]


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


def test_the_time_that_a_search_has_queued_counts_as_waiting(tmp_path, monkeypatch):
    monkeypatch.setattr("skill_mcp_server.search.index.PATIENCE_SECONDS", 2 * PATIENCE)
    released = threading.Event()

    def feed():
        released.wait(PATIENCE)
        return {}

    with closing(SearchIndex(tmp_path, feed)) as index:
        hits = index.search("apple", categories=[], limit=1, asked_at=time.monotonic() - 2 * PATIENCE)
        released.set()
    assert hits.notes == ["The index is still being built. Search again in a moment."]


def test_an_index_that_cannot_be_built_at_all_says_so_until_the_trouble_passes(tmp_path):
    trouble = OSError("Too many open files")

    def load():
        if trouble:
            raise trouble
        return Document(summary="apples", keywords="", body="", category="")

    with closing(SearchIndex(tmp_path, lambda: {"a": load})) as index:
        (note,) = index.search("apple", categories=[], limit=1).notes
        assert "(Too many open files), and skills can only be browsed" in note
        trouble = None
        assert index.search("apple", categories=[], limit=1) == (["a"], [], {})
