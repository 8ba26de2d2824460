"""With a real model from the hub, published both as ONNX and as safetensors."""

import shutil
from contextlib import closing

import pytest

from skill_mcp_server.search.document import Document
from skill_mcp_server.search.encoder import Encoder, _download
from skill_mcp_server.search.index import SearchIndex
from tests.support import unavailable

TEXTS = {
    "cars": "Diagnose and repair automobile engines.",
    "taxes": "Prepare an income tax return.",
    "slides": "Build a presentation deck.",
    "weekly": "把网页内容整理成中文周报",
}


def downloaded(name):
    try:
        return str(_download(name))
    except Exception as error:
        return unavailable(f"{name} cannot be downloaded: {error}")


@pytest.fixture(scope="module")
def model():
    return downloaded("Xenova/all-MiniLM-L6-v2")


def index_of(folder, model, texts=TEXTS):
    def feed():
        return {key: lambda key=key: Document(texts[key], "", "", key) for key in texts}

    return closing(SearchIndex(folder / "index", feed, model=model))


def keys(index, text, *categories):
    return index.search(text, categories=list(categories), limit=5).keys


def test_meaning_finds_what_words_miss_and_follows_edits(tmp_path, model):
    texts = dict(TEXTS)
    with index_of(tmp_path, model, texts) as index:
        index.wait()
        assert keys(index, "my vehicle will not start") == ["cars"]
        assert keys(index, "my vehicle will not start", "taxes") == []
        assert keys(index, "baking a sourdough loaf") == []
        assert keys(index, "帮我写周报") == ["weekly"]
        texts["vet"] = "Treat sick dogs and cats."
        index.refresh()
        index.wait()
        assert keys(index, "my pet is ill") == ["vet"]


def test_words_answer_while_the_vectors_are_missing_and_vectors_last(tmp_path, model):
    with index_of(tmp_path, model) as index:
        assert index.search("engine", categories=[], limit=5) == (
            ["cars"],
            ["Search by meaning is still being built, so only words were matched."],
        )
        index.wait()
    (file,) = tmp_path.glob("vectors-*.sqlite3")
    before = file.read_bytes()
    with index_of(tmp_path, model, {f"renamed-{key}": text for key, text in TEXTS.items()}) as index:
        index.wait()
        assert keys(index, "vehicle") == ["renamed-cars"]
    assert file.read_bytes() == before


def test_a_model_without_an_onnx_export_gives_the_same_vectors(tmp_path, model):
    from huggingface_hub import hf_hub_download

    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        try:
            shutil.copy(hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", name), tmp_path / name)
        except Exception as error:
            unavailable(f"{name} cannot be downloaded: {error}")
    ours, exported = (Encoder(each).encode(TEXTS["cars"]) for each in (str(tmp_path), model))
    assert ours @ exported > 0.9999


def test_the_commands_wait_for_the_model_and_say_when_it_is_unusable(world, model):
    world.skill("cars", description=TEXTS["cars"])
    flags = ("--skills", world.skills, "--embeddings")
    assert world.run("search", "my vehicle is broken", *flags, model).stdout == f"- cars: {TEXTS['cars']}\n"
    assert "- cars" in (text := world.run("search", "engine", *flags, world.home).stdout)
    assert "It needs tokenizer.json" in text
    for command in ("prepare", "doctor"):
        done = world.run(command, *flags, "./missing", status=1)
        assert "neither a folder nor" in done.stdout + done.stderr
