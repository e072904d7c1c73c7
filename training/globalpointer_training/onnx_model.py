"""An exported graph that the pipeline can call as it calls the PyTorch model."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from modeling_globalpointer import GlobalPointerConfig
from modeling_globalpointer.configuration import Threshold
from modeling_globalpointer.modeling import GlobalPointerOutput, decode, find_candidates
from modeling_globalpointer.spans import SpanScores

from .errors import InputError, import_extra

ONNX_FILE = "model.onnx"
INPUTS = ("input_ids", "attention_mask")


class OnnxModel(PreTrainedModel):
    """The graph gives the factors of the scores, and the PyTorch model's own decoder does the rest."""

    config_class = GlobalPointerConfig
    device, dtype = torch.device("cpu"), torch.float32  # The base class would ask its weights.

    def __init__(self, config: GlobalPointerConfig, path: Path) -> None:
        super().__init__(config)
        runtime = import_extra("onnxruntime", "onnx")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        # Its idle threads would otherwise spin on the cores that the tokenizer and the decoder need.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self._session = runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
            self._longest_trained_span = int(self._session.get_modelmeta().custom_metadata_map["longest_trained_span"])
        except Exception as error:  # Its errors have no base class of their own.
            raise InputError(f"{path} is damaged, or is not from `globalpointer export`: {error}") from error

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        start_mask: Tensor,
        end_mask: Tensor,
        offset_mapping: Tensor,
        threshold: Threshold | None = None,
        **kwargs: Any,
    ) -> GlobalPointerOutput:
        inputs = dict(zip(INPUTS, (input_ids.numpy(), attention_mask.numpy()), strict=True))
        scores = SpanScores(*map(torch.from_numpy, self._session.run(list(SpanScores._fields), inputs)))
        attended = attention_mask.bool()
        candidates = find_candidates(self.config, attended, start_mask, end_mask)
        return GlobalPointerOutput(
            **decode(self.config, self._longest_trained_span, scores, candidates, attended, offset_mapping, threshold)
        )
