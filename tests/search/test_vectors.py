"""Tests that whatever happens to the file of vectors costs only their recomputation."""

import shutil
import sqlite3
import threading
from contextlib import closing

import numpy as np
import pytest

from skill_mcp_server.search.vectors import VectorCache
from tests.support import PATIENCE

DIMENSIONS = 4


@pytest.fixture
def file(tmp_path):
    return tmp_path / "cache/vectors.sqlite3"


def cache_in(file):
    return VectorCache(file, dimensions=DIMENSIONS)


def vector(number):
    return np.full(DIMENSIONS, number, np.float16)


def holds(cache, digest, number):
    return np.array_equal(cache.get(digest), vector(number))


def test_a_vector_is_returned_as_it_will_be_read_back(file):
    stored = cache_in(file).put("a", np.full(DIMENSIONS, 0.1, np.float32))
    assert stored.tolist() == cache_in(file).get("a").tolist()


def test_a_damaged_vector_costs_only_itself(file):
    cache = cache_in(file)
    cache.put("a", vector(1))
    cache.put("b", vector(2))
    cache.put("c", vector(3))
    file.write_bytes(file.read_bytes().replace(vector(2).tobytes(), vector(9).tobytes()))

    cache = cache_in(file)
    assert holds(cache, "a", 1)
    assert cache.get("b") is None
    assert holds(cache, "c", 3)
    cache.put("b", vector(2))
    assert holds(cache_in(file), "b", 2)


DAMAGE = {
    "deleted": lambda file: file.unlink(),
    "folder deleted": lambda file: shutil.rmtree(file.parent),
    "overwritten": lambda file: file.write_bytes(b"no database" * 1000),
    "cut short": lambda file: file.write_bytes(file.read_bytes()[:5000]),
    "column renamed": lambda file: file.write_bytes(file.read_bytes().replace(b"checksum", b"checksun")),
    "schema is no text": lambda file: file.write_bytes(file.read_bytes().replace(b"TABLE", b"\xffABLE")),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_file_that_is_lost_while_in_use_is_made_again(file, damage):
    cache = cache_in(file)
    cache.put("a", vector(1))
    DAMAGE[damage](file)
    assert cache.get("b") is None
    cache.put("b", vector(2))
    assert holds(cache, "a", 1)
    assert holds(cache_in(file), "b", 2)


def test_vectors_that_cannot_be_written_are_kept_in_memory(file):
    file.parent.touch()
    cache = cache_in(file)
    cache.put("a", vector(1))
    assert holds(cache, "a", 1)


def test_a_locked_file_is_left_alone(file, monkeypatch):
    monkeypatch.setattr("skill_mcp_server.search.vectors.BUSY_SECONDS", 0)
    cache_in(file).put("a", vector(1))
    with closing(sqlite3.connect(file)) as other_server:
        other_server.execute("BEGIN EXCLUSIVE")
        cache = cache_in(file)
        assert cache.get("a") is None
        cache.put("b", vector(2))
        assert holds(cache, "b", 2)
    assert holds(cache, "a", 1)


def test_servers_that_write_at_once_see_each_others_vectors(file, monkeypatch):
    monkeypatch.setattr("skill_mcp_server.search.vectors.BUSY_SECONDS", PATIENCE)
    reader = cache_in(file)

    def serve(numbers):
        cache = cache_in(file)
        for number in numbers:
            cache.put(str(number), vector(number))

    servers = []
    for start in (0, 20, 40):
        servers.append(threading.Thread(target=serve, args=[range(start, start + 20)], daemon=True))
    for server in servers:
        server.start()
    for server in servers:
        server.join(PATIENCE)
    for number in range(60):
        assert holds(reader, str(number), number)
