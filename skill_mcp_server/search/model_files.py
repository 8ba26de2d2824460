"""Finds the files of an embedding model, in a folder or on the Hugging Face hub."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.core.errors import Error
from skill_mcp_server.search.extra import require_package

_TOKENIZER = "tokenizer.json"
_POOLING = "1_Pooling/config.json"
# In order of preference.
_WEIGHTS = ("onnx/model.onnx", "model.onnx", "model.safetensors")
_INCOMPLETE = f"It needs {_TOKENIZER} and one of {', '.join(_WEIGHTS)}."
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")


class ModelFiles(NamedTuple):
    """Says where a model's files are on this machine."""

    folder: Path
    weights: Path
    tokenizer: Path
    pooling: Path
    """The settings for pooling, which need not exist."""


def find_model(model: str) -> ModelFiles:
    """Returns the files of `model`, which is a folder or a hub's OWNER/NAME. Downloads them if need be."""
    if os.path.isdir(model):
        folder = Path(model)
    else:
        folder = _download(model)
    tokenizer = folder / _TOKENIZER
    for name in _WEIGHTS:
        weights = folder / name
        if weights.exists() and tokenizer.exists():
            return ModelFiles(folder=folder, weights=weights, tokenizer=tokenizer, pooling=folder / _POOLING)
    raise Error(_INCOMPLETE)


def _download(model: str) -> Path:
    if not _HUB_NAME.fullmatch(model):
        raise Error("It is neither a folder nor a hub's OWNER/NAME.")
    require_package("huggingface_hub")
    # The hub's client is optional, and a model in a folder does not need it.
    from huggingface_hub import hf_hub_download, list_repo_files, try_to_load_from_cache  # noqa: PLC0415

    # The weights are fetched last. Once they are here, the hub is not asked again.
    for name in _WEIGHTS:
        cached = try_to_load_from_cache(model, name)
        if isinstance(cached, str):
            folder = Path(cached.removesuffix(os.path.normpath(name)))
            if (folder / _TOKENIZER).exists():
                return folder

    published = list_repo_files(model)
    published_weights = [name for name in _WEIGHTS if name in published]
    if not published_weights or _TOKENIZER not in published:
        raise Error(_INCOMPLETE)
    folder = Path(hf_hub_download(model, _TOKENIZER)).parent
    for name in ("config.json", _POOLING):
        if name in published:
            hf_hub_download(model, name)
    hf_hub_download(model, published_weights[0])
    return folder
