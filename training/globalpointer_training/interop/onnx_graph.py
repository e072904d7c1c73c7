"""The ONNX graph: from token ids to the factors of the span scores."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from ..runtime.onnx_backend import FACTORS, INPUTS


class _Scorer(nn.Module):
    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__()
        self.backbone, self.head = model.backbone, model.head

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, ...]:
        scores = self.head(self.backbone(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state)
        return tuple(factor.clone() for factor in scores)  # Each output needs a tensor of its own.


def write_graph(model: PreTrainedModel, path: Path, int8: bool) -> None:
    from onnxruntime.quantization import quantize_dynamic

    model.set_attn_implementation("eager")  # The exported form of SDPA spends time guarding against empty rows.
    input_ids = torch.ones(2, 7, dtype=torch.long)
    attention_mask = (torch.arange(7) < torch.tensor([[7], [4]])).long()
    with _quiet():
        program: Any = torch.onnx.export(
            _Scorer(model).eval(),
            (input_ids, attention_mask),
            input_names=INPUTS,
            output_names=FACTORS,
            dynamic_shapes=[{0: "batch", 1: "tokens"}] * 2,
            dynamo=True,
            verbose=False,
        )
        program.model.metadata_props["longest_trained_span"] = str(int(model.longest_trained_span))
        for node in program.model.graph:
            node.metadata_props.clear()  # Stack traces, with this machine's paths.
        if not int8:
            program.save(path)
            return
        graph = program.model_proto
        del graph.graph.value_info[:]  # The quantizer infers shapes again, and trips over the exporter's.
        # Without `reduce_range`, sums overflow silently on CPUs that lack VNNI, wherever the file may be served.
        quantize_dynamic(graph, path, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter's notes are for its own developers. What matters is measured afterwards."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
