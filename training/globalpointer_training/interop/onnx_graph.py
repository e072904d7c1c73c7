"""The ONNX graph: from token ids to the factors of the span scores."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from modeling_globalpointer.positions import waves

from ..runtime.onnx_backend import FACTORS, INPUTS, VECTORS
from .graph_editing import RUNTIME_DOMAIN, GraphEditor

_UNTURNED = ("unturned_query", "unturned_key", *FACTORS[2:], VECTORS, "cosines", "sines")


class _Scorer(nn.Module):
    def __init__(self, model: PreTrainedModel, leaves_rope: bool) -> None:
        super().__init__()
        self.backbone, self.head, self.leaves_rope = model.backbone, copy.copy(model.head), leaves_rope
        if leaves_rope:
            self.head.position_encoding = "none"

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, ...]:
        vectors = self.backbone(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        scores = self.head(vectors)
        outputs = (*scores, vectors, *(waves(scores.key) if self.leaves_rope else ()))
        return tuple(output.clone() for output in outputs)  # Each needs a tensor of its own.


def write_graph(model: PreTrainedModel, path: Path) -> None:
    """In float32, with standard operators only."""
    _trace(model, leaves_rope=False).save(path)


def fused_graph(model: PreTrainedModel) -> onnx.ModelProto:
    """The same, with ONNX Runtime's operator for RoPE. Standard ones take a fifth of a small model's time."""
    has_rope = model.config.position_encoding == "rope"
    graph = GraphEditor(_trace(model, leaves_rope=has_rope).model_proto)
    graph.nodes = list(graph.source.graph.node)
    outputs = list(graph.source.graph.output)[: len(FACTORS) + 1]
    for output, name in zip(outputs, FACTORS[:2] if has_rope else (), strict=False):
        inputs = output.name, np.zeros(1, np.int64), *_UNTURNED[-2:]
        output.name = graph.add("RotaryEmbedding", *inputs, output=name, domain=RUNTIME_DOMAIN, interleaved=1)
    return graph.model(outputs)


def _trace(model: PreTrainedModel, leaves_rope: bool) -> Any:
    model.set_attn_implementation("eager")  # The exported form of SDPA spends time guarding against empty rows.
    input_ids = torch.ones(2, 7, dtype=torch.long)
    attention_mask = (torch.arange(7) < torch.tensor([[7], [4]])).long()
    with _quiet():
        program: Any = torch.onnx.export(
            _Scorer(model, leaves_rope).eval(),
            (input_ids, attention_mask),
            input_names=INPUTS,
            output_names=_UNTURNED if leaves_rope else (*FACTORS, VECTORS),
            dynamic_shapes=[{0: "batch", 1: "tokens"}] * 2,
            dynamo=True,
            verbose=False,
        )
    program.model.metadata_props["longest_trained_span"] = str(int(model.longest_trained_span))
    for node in program.model.graph:
        node.metadata_props.clear()  # Stack traces, with this machine's paths.
    return program


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter's notes are for its own developers. What matters is measured afterwards."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
