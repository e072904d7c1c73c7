"""The PyTorch model as a `Backend`.

Under the task "ner", a checkpoint's own copy of this file runs against whichever model class is installed.
So it calls only the public `forward` and `base_model`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel

from .backend import ACCELERATOR_BATCH_TOKENS, CPU_BATCH_TOKENS, Found
from .batching import Batch
from .spans import PADDING


class TorchBackend:
    map: Any = map

    def __init__(self, model: PreTrainedModel, autocast: torch.dtype | None = None) -> None:
        self.model, self.autocast = model, autocast

    @property
    def batch_tokens(self) -> int:
        return CPU_BATCH_TOKENS if self.model.device.type == "cpu" else ACCELERATOR_BATCH_TOKENS

    def find(self, batch: Batch, thresholds: Sequence[float], memory: Any = None) -> Found:
        output = self._run(self.model, batch._asdict(), memory=memory, threshold=thresholds, output_logits=False)
        spans, logits = output.spans.cpu().numpy(), output.span_logits.cpu().numpy()
        used = spans[..., 0] != PADDING
        rows = np.column_stack([used.nonzero()[0], spans[used]])
        return Found(rows, logits[used], int(output.dropped_spans.sum()), output.memory)

    def vectors(self, batch: Batch) -> np.ndarray:
        inputs = {"input_ids": batch.input_ids, "attention_mask": batch.attention_mask}
        return self._run(self.model.base_model, inputs).last_hidden_state.float().cpu().numpy()

    def _run(self, module: torch.nn.Module, arrays: dict[str, np.ndarray], **options: Any) -> Any:
        if self.model.training:  # As it is after `Trainer.train()`.
            self.model.eval()
        device = self.model.device
        inputs = {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
        with torch.inference_mode():
            if self.autocast is None:  # A caller's own autocast stays in force.
                return module(**inputs, **options, return_dict=True)
            with torch.autocast(device.type, self.autocast):
                return module(**inputs, **options, return_dict=True)
