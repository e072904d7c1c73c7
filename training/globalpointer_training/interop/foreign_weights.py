"""The weights of bert4torch and of gaohongkui's GlobalPointer_pytorch, under this model's names."""

import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from modeling_globalpointer import AutoModelForGlobalPointerNER

from ..core.errors import InputError
from ..runtime.pretrained import STOCK_TOKENS, load_config

Weights = dict[str, Tensor]

# bert4torch's names for BERT's layers, and those of Transformers.
_RENAMED = {
    "segment_embeddings": "token_type_embeddings",
    "embeddings.layerNorm": "embeddings.LayerNorm",
    "encoderLayer": "encoder.layer",
    "multiHeadAttention.q.": "attention.self.query.",
    "multiHeadAttention.k.": "attention.self.key.",
    "multiHeadAttention.v.": "attention.self.value.",
    "multiHeadAttention.o.": "attention.output.dense.",
    "attnLayerNorm": "attention.output.LayerNorm",
    "feedForward.intermediateDense": "intermediate.dense",
    "feedForward.outputDense": "output.dense",
    "ffnLayerNorm": "output.LayerNorm",
}
_UNUSED = re.compile(r"pooler\.|nsp\.|mlm|.*(position_ids|token_type_ids|inv_freq)$")
_OPTIONAL = re.compile(r"\d\.(intermediate|output)\.\w+\.bias$")  # bert4torch 0.6 builds BERT without these by default.
_EMBEDDINGS = "embeddings.word_embeddings.weight"


def load_foreign_model(weights: Path, encoder: str, id2label: dict[int, str], position_encoding: str) -> Any:
    state = _read_weights(weights)
    prefix = next((name.removesuffix(_EMBEDDINGS) for name in state if name.endswith(_EMBEDDINGS)), "")
    if not prefix:
        raise InputError(f"{weights} does not hold a BERT-like encoder and a head as two modules.")
    backbone = {_rename(name.removeprefix(prefix)): value for name, value in state.items() if name.startswith(prefix)}
    others = {name: value for name, value in state.items() if not name.startswith(prefix) and not _UNUSED.match(name)}
    head, settings = _convert_head(others, len(id2label), weights)

    config = load_config(encoder, id2label=id2label, position_encoding=position_encoding, **STOCK_TOKENS, **settings)
    model = AutoModelForGlobalPointerNER(config)
    if any("encoderLayer" in name for name in state):
        biases = {name: value for name, value in model.backbone.named_parameters() if _OPTIONAL.search(name)}
        backbone = {name: torch.zeros_like(value) for name, value in biases.items()} | backbone
    try:
        model.backbone.load_state_dict({name: value for name, value in backbone.items() if not _UNUSED.match(name)})
        model.head.load_state_dict(head)
    except RuntimeError as error:
        raise InputError(f"{weights} does not fit {encoder}: {' '.join(str(error).split()):.400}") from None
    return model


def _read_weights(path: Path) -> Weights:
    try:
        state: Any = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, ValueError, SafetensorError):
        raise InputError(
            f"{path} is not a plain state dict. Save one with torch.save(model.state_dict(), path)."
        ) from None
    if not isinstance(state, Mapping) or not all(isinstance(value, Tensor) for value in state.values()):
        raise InputError(f"{path} holds more than weights. Save them alone with torch.save(model.state_dict(), path).")
    return dict(state)


def _rename(name: str) -> str:
    for theirs, ours in _RENAMED.items():
        name = name.replace(theirs, ours)
    return name


def _convert_head(state: Weights, num_types: int, source: Any) -> tuple[Weights, dict[str, Any]]:
    layers = {".".join(name.split(".")[-2:]): value for name, value in state.items()}
    names = {name.partition(".")[0] for name in layers}
    if names not in ({"dense"}, {"p_dense", "q_dense"}) or len(layers) != len(state):
        raise InputError(f"{source} has no GlobalPointer head, or more than one: it has {sorted(state)!r:.300}.")
    for name in names:
        layers.setdefault(f"{name}.bias", torch.zeros(len(layers[f"{name}.weight"])))
    if "dense" in names:
        head_size, remainder = divmod(len(layers["dense.weight"]), 2 * num_types)
        if remainder or head_size not in (16, 32, 64, 128, 256):
            raise InputError(
                f"{source} has {len(layers['dense.weight'])} head outputs, unlikely for {num_types} types."
            )
        return {"qk.weight": layers["dense.weight"], "qk.bias": layers["dense.bias"]}, {"head_size": head_size}

    if len(layers["q_dense.weight"]) != 2 * num_types:
        raise InputError(f"{source} has {len(layers['q_dense.weight']) // 2} types, but {num_types} labels were given.")
    # bert4torch has all of q before k, and each type's start before its end.
    head_size = len(layers["p_dense.weight"]) // 2
    interleaved, swapped = torch.arange(2 * head_size).view(2, -1).T.flatten(), torch.arange(2 * num_types) ^ 1
    head = {
        "qk.weight": layers["p_dense.weight"][interleaved],
        "qk.bias": layers["p_dense.bias"][interleaved],
        "boundary.weight": layers["q_dense.weight"][swapped][:, interleaved],
        "boundary.bias": layers["q_dense.bias"][swapped],
    }
    return head, {"head_type": "efficient", "head_size": head_size}
