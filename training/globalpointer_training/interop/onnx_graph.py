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

from modeling_globalpointer.nn.deberta import constant_tables
from modeling_globalpointer.nn.positions import waves
from modeling_globalpointer.text.pairs import has_token_types

from ..runtime.onnx.backend import FACTORS, INPUTS, LINK_FACTORS, VECTORS
from .graph_editing import RUNTIME_DOMAIN, GraphEditor

_UNTURNED, _WAVES = ("unturned_query", "unturned_key"), ("cosines", "sines")


class _Scorer(nn.Module):
    def __init__(self, model: PreTrainedModel, leaves_rope: bool) -> None:
        super().__init__()
        self.backbone, self.head, self.leaves_rope = model.backbone, copy.copy(model.head), leaves_rope
        self.relation_head = model.relation_head
        if leaves_rope:
            self.head.position_encoding = "none"

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        vectors = self.backbone(**dict(zip(INPUTS, inputs, strict=False))).last_hidden_state
        scores = self.head(vectors)
        links = self.relation_head(vectors)[:2] if self.relation_head else ()
        outputs = (*scores, vectors, *links, *(waves(scores.key) if self.leaves_rope else ()))
        return tuple(output.clone() for output in outputs)  # Each needs a tensor of its own.


def write_graph(model: PreTrainedModel, path: Path) -> None:
    """In float32, with standard operators only."""
    _trace(model, leaves_rope=False).save(path)


def fused_graph(model: PreTrainedModel) -> onnx.ModelProto:
    """The same for int8, with ONNX Runtime's operator for RoPE. Standard ones take a fifth of a small model's time."""
    has_rope = model.config.position_encoding == "rope"
    graph = GraphEditor(_trace(model, leaves_rope=has_rope).model_proto)
    graph.nodes = list(graph.source.graph.node)
    for node in (node for node in graph.nodes if node.op_type == "Gelu"):  # int8 rounds far more than this does.
        node.CopyFrom(onnx.helper.make_node("Gelu", node.input, node.output, approximate="tanh"))
    outputs = list(graph.source.graph.output)[: len(_output_names(model))]
    for output, name in zip(outputs, FACTORS[:2] if has_rope else (), strict=False):
        inputs = output.name, np.zeros(1, np.int64), *_WAVES
        output.name = graph.add("RotaryEmbedding", *inputs, output=name, domain=RUNTIME_DOMAIN, interleaved=1)
    return graph.model(outputs)


def _output_names(model: PreTrainedModel) -> tuple[str, ...]:
    return (*FACTORS, VECTORS, *(LINK_FACTORS if model.relation_head else ()))


def _trace(model: PreTrainedModel, leaves_rope: bool) -> Any:
    model.set_attn_implementation("eager")  # The exported form of SDPA spends time guarding against empty rows.
    inputs = [torch.ones(2, 7, dtype=torch.long), (torch.arange(7) < torch.tensor([[7], [4]])).long()]
    if model.config.context and has_token_types(model.config):
        inputs.append(torch.zeros_like(inputs[0]))
    with _quiet(), constant_tables(model.backbone):
        program: Any = torch.onnx.export(
            _Scorer(model, leaves_rope).eval(),
            (inputs,),
            input_names=INPUTS[: len(inputs)],
            output_names=(*_UNTURNED, *_output_names(model)[2:], *_WAVES) if leaves_rope else _output_names(model),
            dynamic_shapes=[[{0: "batch", 1: "tokens"}] * len(inputs)],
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
