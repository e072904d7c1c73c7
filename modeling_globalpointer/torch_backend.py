"""The PyTorch model as a `Backend`.

Under the task "ner", a checkpoint's own copy of this file runs against whichever model class is installed.
So it calls only the public `forward` and `base_model`.
"""

from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel

from .answers.backend import ACCELERATOR_BATCH_SIZE, ACCELERATOR_BATCH_TOKENS, CPU_BATCH_SIZE, CPU_BATCH_TOKENS, Found
from .nn.kernels import attention_for_any_shape
from .text.batches import Batch
from .text.pairs import has_token_types
from .text.spans import PADDING


class TorchBackend:
    workers = 1

    def __init__(self, model: PreTrainedModel, autocast: torch.dtype | None = None) -> None:
        self.model, self.autocast = model.eval() if model.training else model, autocast

    @property
    def batch_size(self) -> int:
        return CPU_BATCH_SIZE if self.model.device.type == "cpu" else ACCELERATOR_BATCH_SIZE

    @property
    def batch_tokens(self) -> int:
        return CPU_BATCH_TOKENS if self.model.device.type == "cpu" else ACCELERATOR_BATCH_TOKENS

    @property
    def call_tokens(self) -> int:
        return self.batch_tokens // 32

    def find(self, batch: Batch, thresholds: Sequence[float], memory: Any = None) -> Found:
        output = self._run(self.model, batch._asdict(), memory=memory, threshold=thresholds, output_logits=False)
        links = Found(*_unpadded(output.links, output.link_logits), 0) if "links" in output else None
        spans, logits = _unpadded(output.spans, output.span_logits)
        asked = None if batch.asked_spans is None else output.asked_logits.cpu().numpy()
        return Found(spans, logits, int(output.dropped_spans.sum()), output.memory, links, asked)

    def vectors(self, batch: Batch) -> np.ndarray:
        inputs = {name: getattr(batch, name) for name in ("input_ids", "attention_mask", "token_type_ids")}
        return self._run(self.model.base_model, inputs).last_hidden_state.float().cpu().numpy()

    def pool(self) -> Executor:
        """Autocast holds for one thread, so the caller's is handed on."""
        device = self.model.device.type
        is_on = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
        return ThreadPoolExecutor(
            1, initializer=torch.autocast(device, torch.get_autocast_dtype(device)).__enter__ if is_on else None
        )

    def _run(self, module: torch.nn.Module, arrays: dict[str, np.ndarray], **options: Any) -> Any:
        if self.model.training:  # As it is after `Trainer.train()`.
            self.model.eval()
        device = self.model.device
        inputs = {name: torch.from_numpy(array).to(device) for name, array in arrays.items() if array is not None}
        if "token_type_ids" in inputs and not has_token_types(self.model.config):
            del inputs["token_type_ids"]
        with torch.inference_mode(), attention_for_any_shape(), self._autocast():
            return module(**inputs, **options, return_dict=True)

    def _autocast(self) -> AbstractContextManager[Any]:
        """With no `autocast` of its own, a caller's stays in force."""
        return nullcontext() if self.autocast is None else torch.autocast(self.model.device.type, self.autocast)


def _unpadded(spans: torch.Tensor, logits: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The rows of all texts, each after its text's number, and their logits."""
    rows = spans.cpu().numpy()
    used = rows[..., 0] != PADDING
    return np.column_stack([used.nonzero()[0], rows[used]]), logits.cpu().numpy()[used]
