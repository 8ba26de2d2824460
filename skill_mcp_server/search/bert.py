"""Runs a BERT or RoBERTa encoder from its safetensors file, for models that are published without an ONNX export."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from skill_mcp_server.core.errors import Error

Array = np.ndarray[Any, Any]

_STORED_AS = {"F32": np.float32, "F16": np.float16, "BF16": np.uint16}


class Bert:
    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        if config.get("model_type") not in ("bert", "roberta", "xlm-roberta") or config.get("hidden_act") != "gelu":
            raise Error("It has no ONNX export, and is not a BERT or RoBERTa model.")
        self._layers, self._heads = config["num_hidden_layers"], config["num_attention_heads"]
        self._epsilon = config.get("layer_norm_eps", 1e-12)
        self._first_position = 0 if config["model_type"] == "bert" else config["pad_token_id"] + 1
        tensors = _mapped(folder / "model.safetensors")
        # The vocabulary's table is most of a multilingual model, so it stays on disk.
        self._words = tensors.pop("embeddings.word_embeddings.weight")
        self._weights = {name: _floats(tensor) for name, tensor in tensors.items()}

    def __call__(self, ids: Array) -> Array:
        """The last hidden state of each token of one text."""
        positions = self._weights["embeddings.position_embeddings.weight"][self._first_position :][: len(ids)]
        state = _floats(self._words[ids]) + positions + self._weights["embeddings.token_type_embeddings.weight"][0]
        state = self._normalized("embeddings", state)
        for layer in (f"encoder.layer.{number}" for number in range(self._layers)):
            attended = self._dense(f"{layer}.attention.output.dense", self._attention(f"{layer}.attention.self", state))
            state = self._normalized(f"{layer}.attention.output", state + attended)
            inner = self._dense(f"{layer}.intermediate.dense", state)
            inner *= 0.5 + 0.5 * np.tanh(inner * (0.7978846 + 0.0356774 * inner * inner))  # GELU
            state = self._normalized(f"{layer}.output", state + self._dense(f"{layer}.output.dense", inner))
        return state

    def _attention(self, name: str, state: Array) -> Array:
        query, key, value = (
            self._dense(f"{name}.{part}", state).reshape(len(state), self._heads, -1).swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(1, 2) / query.shape[-1] ** 0.5
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        mixed: Array = (shares / shares.sum(-1, keepdims=True)) @ value
        return mixed.swapaxes(0, 1).reshape(state.shape)

    def _dense(self, name: str, state: Array) -> Array:
        result: Array = state @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]
        return result

    def _normalized(self, name: str, state: Array) -> Array:
        scaled = (state - state.mean(-1, keepdims=True)) / np.sqrt(state.var(-1, keepdims=True) + self._epsilon)
        result: Array = scaled * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"]
        return result


def _mapped(file: Path) -> dict[str, Array]:
    """The safetensors library cannot give numpy a bfloat16 tensor, nor leave one on disk."""
    data = np.asarray(np.memmap(file, mode="r"))
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    tensors = {}
    for name, entry in json.loads(data[8:start].tobytes()).items():
        if entry.get("dtype") in _STORED_AS:
            stored = data[start:][slice(*entry["data_offsets"])].view(_STORED_AS[entry["dtype"]])
            tensors[name.removeprefix("bert.").removeprefix("roberta.")] = stored.reshape(entry["shape"])
    return tensors


def _floats(tensor: Array) -> Array:
    return (tensor.astype(np.uint32) << 16).view(np.float32) if tensor.dtype == np.uint16 else tensor.astype(np.float32)
