"""Runs a BERT or RoBERTa encoder from its safetensors file, for models that are published without an ONNX export."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from skill_mcp_server.core.errors import Error

Array = np.ndarray[Any, Any]

_MODEL_TYPES = ("bert", "roberta", "xlm-roberta")
# numpy has no bfloat16, so such a tensor is read as its bits.
_NUMPY_TYPES = {"F32": np.float32, "F16": np.float16, "BF16": np.uint16}
_HEADER_LENGTH_BYTES = 8
# The tanh approximation of GELU: sqrt(2 / pi), and 0.044715 times that.
_GELU_LINEAR = 0.7978846
_GELU_CUBIC = 0.0356774


class Bert:
    """Computes a transformer's hidden states with numpy alone."""

    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        if config.get("model_type") not in _MODEL_TYPES or config.get("hidden_act") != "gelu":
            raise Error("It has no ONNX export, and is not a BERT or RoBERTa model.")
        self._layer_count = config["num_hidden_layers"]
        self._head_count = config["num_attention_heads"]
        self._epsilon = config.get("layer_norm_eps", 1e-12)
        if config["model_type"] == "bert":
            self._first_position = 0
        else:
            self._first_position = config["pad_token_id"] + 1

        tensors = _map_safetensors(folder / "model.safetensors")
        # The vocabulary's table is most of a multilingual model, so it stays on disk.
        self._word_embeddings = tensors.pop("embeddings.word_embeddings.weight")
        self._weights = {name: _as_float32(tensor) for name, tensor in tensors.items()}

    def __call__(self, ids: Array) -> Array:
        """Returns the last hidden state of each token of one text."""
        state = self._embed(ids)
        for number in range(self._layer_count):
            state = self._layer(f"encoder.layer.{number}", state)
        return state

    def _embed(self, ids: Array) -> Array:
        words = _as_float32(self._word_embeddings[ids])
        start = self._first_position
        positions = self._weights["embeddings.position_embeddings.weight"][start : start + len(ids)]
        first_token_type = self._weights["embeddings.token_type_embeddings.weight"][0]
        return self._layer_norm("embeddings", words + positions + first_token_type)

    def _layer(self, name: str, state: Array) -> Array:
        attended = self._attention(f"{name}.attention.self", state)
        attended = self._dense(f"{name}.attention.output.dense", attended)
        state = self._layer_norm(f"{name}.attention.output", state + attended)

        intermediate = _gelu(self._dense(f"{name}.intermediate.dense", state))
        output = self._dense(f"{name}.output.dense", intermediate)
        return self._layer_norm(f"{name}.output", state + output)

    def _attention(self, name: str, state: Array) -> Array:
        query = self._split_heads(self._dense(f"{name}.query", state))
        key = self._split_heads(self._dense(f"{name}.key", state))
        value = self._split_heads(self._dense(f"{name}.value", state))
        head_size = query.shape[-1]
        scores = query @ key.swapaxes(1, 2) / head_size**0.5
        mixed: Array = _softmax(scores) @ value
        return mixed.swapaxes(0, 1).reshape(state.shape)

    def _split_heads(self, state: Array) -> Array:
        """Reshapes (tokens, features) to (heads, tokens, features of one head)."""
        return state.reshape(len(state), self._head_count, -1).swapaxes(0, 1)

    def _dense(self, name: str, state: Array) -> Array:
        result: Array = state @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]
        return result

    def _layer_norm(self, name: str, state: Array) -> Array:
        centered = state - state.mean(axis=-1, keepdims=True)
        scaled = centered / np.sqrt(state.var(axis=-1, keepdims=True) + self._epsilon)
        result: Array = scaled * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"]
        return result


def _gelu(values: Array) -> Array:
    gate = 0.5 + 0.5 * np.tanh(values * (_GELU_LINEAR + _GELU_CUBIC * values * values))
    result: Array = values * gate
    return result


def _softmax(scores: Array) -> Array:
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
    result: Array = powers / powers.sum(axis=-1, keepdims=True)
    return result


def _map_safetensors(file: Path) -> dict[str, Array]:
    """Maps the file's tensors into memory. It holds the length of a JSON header, that header, and then the data."""
    # The safetensors library cannot give numpy a bfloat16 tensor, nor leave one on disk.
    content = np.asarray(np.memmap(file, mode="r"))
    header_length = int.from_bytes(content[:_HEADER_LENGTH_BYTES].tobytes(), "little")
    header_end = _HEADER_LENGTH_BYTES + header_length
    header = json.loads(content[_HEADER_LENGTH_BYTES:header_end].tobytes())
    data = content[header_end:]

    tensors = {}
    for name, entry in header.items():
        if entry.get("dtype") not in _NUMPY_TYPES:
            continue
        start, end = entry["data_offsets"]
        values = data[start:end].view(_NUMPY_TYPES[entry["dtype"]])
        short_name = name.removeprefix("bert.").removeprefix("roberta.")
        tensors[short_name] = values.reshape(entry["shape"])
    return tensors


def _as_float32(tensor: Array) -> Array:
    if tensor.dtype == np.uint16:
        # A bfloat16 is the upper half of a float32.
        return (tensor.astype(np.uint32) << 16).view(np.float32)
    return tensor.astype(np.float32)
