"""Tests search by meaning with a real model from the hub, which is published both as ONNX and as safetensors."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import numpy as np
import pytest

from skill_mcp_server.core.errors import Error
from skill_mcp_server.search.document import Document
from skill_mcp_server.search.encoder import Encoder
from skill_mcp_server.search.extra import require_package
from skill_mcp_server.search.index import SearchIndex
from skill_mcp_server.search.model_files import find_model
from tests.support import PATIENCE, unavailable, write

pytestmark = pytest.mark.slow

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


def install_broken(package, code, *, folder, monkeypatch):
    write(folder / "broken" / f"{package}.py", code)
    monkeypatch.setenv("PYTHONPATH", str(folder / "broken"))


def test_doctor_names_a_broken_package_and_words_still_answer(world, model, monkeypatch):
    world.skill("cars", description=TEXTS["cars"])
    install_broken("numpy", "raise RuntimeError('Wrong CPU')", folder=world.root, monkeypatch=monkeypatch)
    flags = ("--skills", world.skills, "--embeddings", model, "--read-only")
    cause = "numpy cannot be imported (RuntimeError: Wrong CPU)"
    assert cause in world.run("doctor", *flags, status=1).stdout
    text = world.run("search", "engine", *flags).stdout
    assert "- cars" in text
    assert cause in text


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import absent_package", "No module named 'absent_package'"),
        ("raise SystemExit(3)", "exit code 3"),
        ("import os; os.kill(os.getpid(), 9)", "exit code -9"),
    ],
)
def test_an_import_that_fails_in_any_way_is_an_error(tmp_path, monkeypatch, code, cause):
    install_broken("native", code, folder=tmp_path, monkeypatch=monkeypatch)
    with pytest.raises(Error, match=f"native cannot be imported .*{cause}"):
        require_package("native")


def test_an_import_that_hangs_is_an_error(tmp_path, monkeypatch):
    install_broken("native", "import signal; signal.pause()", folder=tmp_path, monkeypatch=monkeypatch)
    monkeypatch.setattr("skill_mcp_server.search.extra.IMPORT_SECONDS", 0.1)
    with pytest.raises(Error, match="native was not imported within"):
        require_package("native")


class PanicException(BaseException):
    """Has the name and the base of what a library written in Rust raises."""


def panic(*_):
    raise PanicException("index out of bounds")


@pytest.mark.parametrize(
    ("hidden_states", "cause"),
    [
        (panic, "PanicException: index out of bounds"),
        (lambda ids: np.full((len(ids), 4), np.nan), "no usable vector"),
        (lambda ids: np.ones((len(ids), 4)), "different texts the same vector"),
    ],
)
def test_words_answer_when_the_model_is_broken(tmp_path, model, monkeypatch, hidden_states, cause):
    monkeypatch.setattr("skill_mcp_server.search.encoder._load_onnx", lambda _file: hidden_states)
    with index_of(tmp_path, model) as index:
        assert index.wait(timeout=PATIENCE)
        hits = index.search("engine", categories=[], limit=5)
    assert hits.keys == ["cars"]
    assert cause in hits.notes[0]


def test_words_answer_when_the_model_fails_on_a_request(tmp_path, model, monkeypatch):
    with index_of(tmp_path, model) as index:
        assert index.wait(timeout=PATIENCE)
        monkeypatch.setattr(Encoder, "encode", panic)
        hits = index.search("engine", categories=[], limit=5)
    assert hits.keys == ["cars"]
    assert "index out of bounds" in hits.notes[0]


def test_a_model_that_failed_is_tried_again(tmp_path, model, monkeypatch):
    monkeypatch.setattr("skill_mcp_server.search.index.MODEL_RETRY_SECONDS", 0)
    with index_of(tmp_path, str(tmp_path / "model"), wait_for_vectors=True) as index:
        assert keys(index, "vehicle") == []
        (tmp_path / "model").symlink_to(model)
        assert keys(index, "vehicle") == ["cars"]
