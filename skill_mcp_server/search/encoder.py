"""Runs a sentence-embedding model. None of a model's own code is run."""

import json
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, Truncation

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.text import encodable
from skill_mcp_server.search.bert import Array, Bert
from skill_mcp_server.search.extra import require_package
from skill_mcp_server.search.model_files import find_model

_MOST_TOKENS = 128
_MOST_CHARS = 20 * _MOST_TOKENS
_MOST_UNKNOWN_SHARE = 0.1
_HIEROGLYPH = "\U00013000"


class Encoder:
    """Turns a text into a vector, such that texts of like meaning get vectors that are near each other."""

    def __init__(self, model: str) -> None:
        files = find_model(model)
        self.identity = _identity_of(files.weights)
        """A digest that changes when the weights do, under which the model's vectors are cached."""

        tokenizer = Tokenizer.from_file(str(files.tokenizer))
        tokenizer.truncation = Truncation(max_length=_MOST_TOKENS)
        tokenizer.padding = None
        self._tokenizer = tokenizer.compile()
        # No vocabulary has hieroglyphs, so one of them becomes the token for what is unknown.
        *_, unknown_id, _end_of_text = self._token_ids(_HIEROGLYPH)
        self._unknown_id = unknown_id

        self._hidden_states: Callable[[Array], Array]
        if files.weights.suffix == ".onnx":
            self._hidden_states = _load_onnx(files.weights)
        else:
            self._hidden_states = Bert(files.folder)
        self._pools_first_token = _pools_first_token(files.pooling)
        # A text of the greatest length shows at once whether the model works.
        self.dimensions = len(self.encode("size " * _MOST_TOKENS))

    def can_read(self, text: str) -> bool:
        """Says whether the model knows the letters of `text`."""
        # A model for one language lacks the letters of others, and its vector for them is noise.
        ids = self._token_ids(text)
        if not ids:
            return False
        return ids.count(self._unknown_id) / len(ids) < _MOST_UNKNOWN_SHARE

    def encode(self, text: str) -> Array:
        """Returns the unit vector for `text`."""
        states = self._hidden_states(np.array(self._token_ids(text), np.int64))
        if self._pools_first_token:
            vector = states[0]
        else:
            vector = states.mean(axis=0)
        length = np.linalg.norm(vector)
        if length == 0 or not np.isfinite(length):
            raise Error("Its weights are damaged: it gives no usable vector.")
        return np.asarray(vector / length, np.float32)

    def _token_ids(self, text: str) -> list[int]:
        encoding = self._tokenizer.encode(encodable(text[:_MOST_CHARS]))
        return list(encoding.ids)


def _identity_of(weights: Path) -> str:
    status = weights.stat()
    version = (status.st_mtime_ns, status.st_size)
    return digest(os.path.realpath(weights), str(version), str(_MOST_TOKENS))


def _pools_first_token(pooling: Path) -> bool:
    """Says whether a text's vector is that of its first token, and not the mean of all."""
    if not pooling.exists():
        return False
    settings = json.loads(pooling.read_bytes())
    return bool(settings.get("pooling_mode_cls_token"))


def _load_onnx(file: Path) -> Callable[[Array], Array]:
    """Returns a function from the token ids of one text to their last hidden states."""
    require_package("onnxruntime")
    # ONNX Runtime is optional, and a model without an ONNX export does not need it.
    import onnxruntime  # type: ignore[import-untyped]  # noqa: PLC0415

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Indexing must leave the other cores to calls.
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    input_names = [declared.name for declared in session.get_inputs()]

    def hidden_states(ids: Array) -> Array:
        batch = ids[np.newaxis]  # The model takes a batch of texts, which here has just one.
        known = {"input_ids": batch, "attention_mask": np.ones_like(batch), "token_type_ids": np.zeros_like(batch)}
        inputs = {name: known[name] for name in input_names}
        batch_states, *_other_outputs = session.run(None, inputs)
        states: Array = batch_states[0]
        return states

    return hidden_states
