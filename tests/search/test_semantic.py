"""Tests search by meaning with a real model from the hub, which is published both as ONNX and as safetensors."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest

from skill_mcp_server.search.document import Document
from skill_mcp_server.search.encoder import Encoder
from skill_mcp_server.search.index import SearchIndex
from skill_mcp_server.search.model_files import find_model
from tests.support import PATIENCE, unavailable

TEXTS = {
    "cars": "Diagnose and repair automobile engines.",
    "taxes": "Prepare an income tax return.",
    "slides": "Build a presentation deck.",
    "weekly": "把网页内容整理成中文周报",
}


@pytest.fixture(scope="module")
def model():
    name = "Xenova/all-MiniLM-L6-v2"
    try:
        return str(find_model(name).folder)
    except Exception as error:
        return unavailable(f"{name} cannot be downloaded: {error}")


class HeldEncoder:
    """Holds up whatever encodes a text, until the test releases it."""

    def __init__(self, monkeypatch):
        self.reached = threading.Event()
        self.released = threading.Event()
        encode = Encoder.encode

        def encode_once_released(encoder, text):
            self.reached.set()
            assert self.released.wait(PATIENCE)
            return encode(encoder, text)

        monkeypatch.setattr(Encoder, "encode", encode_once_released)


def index_of(folder, model, texts=TEXTS, **options):
    def load(key):
        return Document(summary=texts[key], keywords="", body="", category=key)

    def feed():
        return {key: partial(load, key) for key in texts}

    return closing(SearchIndex(folder / "index", feed, model=model, **options))


def keys(index, text, *categories):
    return index.search(text, categories=list(categories), limit=5).keys


def test_meaning_finds_what_words_miss_and_follows_edits(tmp_path, model):
    texts = dict(TEXTS)
    with index_of(tmp_path, model, texts) as index:
        assert index.wait(timeout=PATIENCE)
        assert keys(index, "my vehicle will not start") == ["cars"]
        assert keys(index, "my vehicle will not start", "taxes") == []
        assert keys(index, "baking a sourdough loaf") == []
        assert keys(index, "帮我写周报") == ["weekly"]
        texts["vet"] = "Treat sick dogs and cats."
        index.refresh()
        assert index.wait(timeout=PATIENCE)
        assert keys(index, "my pet is ill") == ["vet"]


def test_words_answer_while_the_vectors_are_missing(tmp_path, model, monkeypatch):
    encoder = HeldEncoder(monkeypatch)
    with index_of(tmp_path, model) as index:
        index.refresh()
        assert encoder.reached.wait(PATIENCE)
        hits = index.search("engine", categories=[], limit=5)
        encoder.released.set()
        assert hits.keys == ["cars"]
        assert hits.notes == ["Search by meaning is still being built, so only words were matched."]

        assert index.wait(timeout=PATIENCE)
        assert index.search("engine", categories=[], limit=5).notes == []


def test_a_search_can_be_made_to_wait_for_the_vectors(tmp_path, model, monkeypatch):
    encoder = HeldEncoder(monkeypatch)
    # The index closes first, which ends a search that is still waiting.
    with ThreadPoolExecutor() as threads, index_of(tmp_path, model, wait_for_vectors=True) as index:
        search = threads.submit(keys, index, "vehicle")
        assert encoder.reached.wait(PATIENCE)
        assert not search.done()
        encoder.released.set()
        assert search.result(PATIENCE) == ["cars"]


def test_vectors_last_between_starts(tmp_path, model):
    with index_of(tmp_path, model) as index:
        assert index.wait(timeout=PATIENCE)
    (file,) = tmp_path.glob("vectors-*.sqlite3")
    before = file.read_bytes()

    renamed = {f"renamed-{key}": text for key, text in TEXTS.items()}
    with index_of(tmp_path, model, renamed) as index:
        assert index.wait(timeout=PATIENCE)
        assert keys(index, "vehicle") == ["renamed-cars"]
    assert file.read_bytes() == before


def test_damage_to_the_vectors_fails_no_search(tmp_path, model):
    texts = dict(TEXTS)
    with index_of(tmp_path, model, texts) as index:
        assert index.wait(timeout=PATIENCE)
        (file,) = tmp_path.glob("vectors-*.sqlite3")
        file.write_bytes(b"no database" * 1000)
        texts["vet"] = "Treat sick dogs and cats."
        index.refresh()
        assert index.wait(timeout=PATIENCE)
        assert keys(index, "my pet is ill") == ["vet"]
        assert index.model_failure is None


def test_a_model_without_an_onnx_export_gives_the_same_vectors(tmp_path, model):
    # The hub's client is an optional dependency.
    from huggingface_hub import hf_hub_download

    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        try:
            shutil.copy(hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", name), tmp_path / name)
        except Exception as error:
            unavailable(f"{name} cannot be downloaded: {error}")
    ours = Encoder(str(tmp_path)).encode(TEXTS["cars"])
    exported = Encoder(model).encode(TEXTS["cars"])
    assert ours @ exported > 0.9999


def test_the_commands_wait_for_the_model_and_say_when_it_is_unusable(world, model):
    world.skill("cars", description=TEXTS["cars"])
    flags = ("--skills", world.skills, "--embeddings")
    assert world.run("search", "my vehicle is broken", *flags, model).stdout == f"- cars: {TEXTS['cars']}\n"
    text = world.run("search", "engine", *flags, world.home).stdout
    assert "- cars" in text
    assert "It needs tokenizer.json" in text
    for command in ("prepare", "doctor"):
        done = world.run(command, *flags, "./missing", status=1)
        assert "neither a folder nor" in done.stdout + done.stderr
