"""A sentence-embedding model, from a folder or the Hugging Face hub. None of a model's own code is run."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, Truncation

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import stamp
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.text import encodable
from skill_mcp_server.search.bert import Array, Bert

_WEIGHTS = ("onnx/model.onnx", "model.onnx", "model.safetensors")
_OTHER_FILES = ("tokenizer.json", "config.json", "1_Pooling/config.json")
_INCOMPLETE = f"It needs tokenizer.json and one of {', '.join(_WEIGHTS)}."
_TOKENS = 128


class Encoder:
    def __init__(self, model: str) -> None:
        folder = Path(model) if os.path.isdir(model) else _download(model)
        weights = _weights_in(folder)
        if weights is None or not (folder / "tokenizer.json").exists():
            raise Error(_INCOMPLETE)
        self.identity = digest(os.path.realpath(weights), str((stamp(weights) or ())[::2]), str(_TOKENS))
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        tokenizer.truncation, tokenizer.padding = Truncation(max_length=_TOKENS), None
        self._tokenizer = tokenizer.compile()
        self._unknown = self._ids("\U00013000")[-2]  # No vocabulary has hieroglyphs.
        self._run = _onnx(weights) if weights.suffix == ".onnx" else Bert(folder)
        pooling = folder / "1_Pooling/config.json"
        self._first_token_only = pooling.exists() and json.loads(pooling.read_bytes()).get("pooling_mode_cls_token")

    def can_read(self, text: str) -> bool:
        """A model for one language lacks the letters of others, and its vector for them is noise."""
        ids = self._ids(text)
        return 10 * ids.count(self._unknown) < len(ids)

    def encode(self, text: str) -> Array:
        """Of length one."""
        states = self._run(np.array(self._ids(text), np.int64))
        vector: Array = states[0] if self._first_token_only else states.mean(0)
        return np.asarray(vector / np.linalg.norm(vector), np.float32)

    def _ids(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(encodable(text[: 20 * _TOKENS])).ids)


def _weights_in(folder: Path) -> Path | None:
    return next((folder / name for name in _WEIGHTS if (folder / name).exists()), None)


def _download(model: str) -> Path:
    from huggingface_hub import hf_hub_download, list_repo_files, try_to_load_from_cache

    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", model):
        raise Error("It is neither a folder nor a hub's OWNER/NAME.")
    # The weights are fetched last. Once they are here, the hub is not asked again.
    for name in _WEIGHTS:
        if isinstance(found := try_to_load_from_cache(model, name), str):
            folder = Path(found.removesuffix(os.path.normpath(name)))
            if (folder / "tokenizer.json").exists():
                return folder
    listed = list_repo_files(model)
    weights = [name for name in _WEIGHTS if name in listed][:1]
    if not weights or "tokenizer.json" not in listed:
        raise Error(_INCOMPLETE)
    paths = [hf_hub_download(model, name) for name in (*_OTHER_FILES, *weights) if name in listed]
    return Path(paths[0]).parent


def _onnx(file: Path) -> Callable[[Array], Array]:
    import onnxruntime  # type: ignore[import-untyped]

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Indexing must leave the other cores to calls.
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])

    def run(ids: Array) -> Array:
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        states: Array = session.run(None, {each.name: given[each.name][None] for each in session.get_inputs()})[0][0]
        return states

    return run
