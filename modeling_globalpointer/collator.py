"""The data collator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from .nn.scores import Candidates
from .nn.targets import check_rows
from .text.batches import make_batch, padded
from .text.pairs import has_token_types
from .text.spans import PADDING
from .text.tokens import NO_EDGE


@dataclass
class DataCollatorForGlobalPointer:
    """Pads the windows of a `DocumentEncoder` and builds their targets, one batch at a time.

    Args:
        tokenizer: The model's tokenizer.
        config: The model's config.
        sparse: Whether `span_targets` is B×m×3 rows of (type, first token, last token), padded with −100,
            instead of a boolean B×T×n×n grid. The loss is the same.
    """

    tokenizer: PreTrainedTokenizerBase
    config: PreTrainedConfig
    sparse: bool = False

    def __call__(self, windows: Sequence[Mapping[str, Any]]) -> dict[str, Tensor]:
        if "offset_mapping" not in windows[0]:
            raise ValueError("The collator takes windows. Map the documents with `DocumentEncoder` first.")
        input_ids, offsets, targets, labels = (
            [window[name] for window in windows] for name in ("input_ids", "offset_mapping", "span_targets", "labels")
        )
        arrays = make_batch(input_ids, padded(offsets, NO_EDGE, 2), self.tokenizer.pad_token_id)._asdict()
        is_soft = any(len(rows) and len(rows[0]) == 4 for rows in targets)
        arrays["span_targets"] = (
            padded(targets, PADDING, 4, dtype=np.float32) if is_soft else padded(targets, PADDING, 3)
        )
        arrays["labels"] = padded(labels, PADDING, 7 if self.config.relation_types else 3)
        if self.config.relation_types:
            arrays["start_mask"] = padded([window["start_mask"] for window in windows], 0, dtype=bool)
            arrays["relation_targets"] = padded([window["relation_targets"] for window in windows], PADDING, 5)
            arrays["annotated_relations"] = np.array([window["annotated_relations"][0] for window in windows], bool)
        if self.config.context:
            arrays["context_mask"] = padded([window["context_mask"] for window in windows], 0, dtype=bool)
            if has_token_types(self.config):
                arrays["token_type_ids"] = padded([window["token_type_ids"] for window in windows], 0)
        batch = {name: torch.from_numpy(array) for name, array in arrays.items() if array is not None}
        masks = batch["attention_mask"].bool(), batch["start_mask"], batch["end_mask"]
        candidates = Candidates.within(*masks, self.config.max_span_length)
        check_rows(batch["span_targets"], self.config.num_labels, candidates)  # On a GPU, `forward` cannot say why.
        if any(incomplete := [bool(np.any(window.get("incomplete"))) for window in windows]):
            batch["incomplete"] = torch.tensor(incomplete)
        if not self.sparse:
            batch["span_targets"] = self._grid(batch["span_targets"], batch["input_ids"].shape[1])
        annotated = [list(window.get("annotated_types", [PADDING])) for window in windows]
        if any(types != [PADDING] for types in annotated):
            batch["annotated_types"] = torch.zeros(len(windows), self.config.num_labels, dtype=torch.bool)
            for row, types in zip(batch["annotated_types"], annotated, strict=True):
                row[slice(None) if types == [PADDING] else [int(kind) for kind in types]] = True
        if self.config.memory_layers:
            batch["earlier_input_ids"] = self._earlier([window["earlier_input_ids"] for window in windows])
        return batch

    def _earlier(self, rows: Sequence[Any]) -> Tensor:
        """Padded on the left, so that the last of each row is the window just before."""
        shape = max(map(len, rows)) // self.config.window_length, self.config.window_length
        earlier = torch.full((len(rows), shape[0] * shape[1]), PADDING)
        for row, ids in zip(earlier, rows, strict=True):
            row[len(row) - len(ids) :] = torch.as_tensor(ids)
        return earlier.unflatten(1, shape)

    def _grid(self, rows: Tensor, length: int) -> Tensor:
        dtype = torch.float32 if rows.is_floating_point() else torch.bool
        grid = torch.zeros(len(rows), self.config.num_labels, length, length, dtype=dtype)
        text, row = (rows[..., 0] != PADDING).nonzero(as_tuple=True)
        grid[(text, *rows[text, row, :3].long().unbind(-1))] = rows[text, row, 3:].prod(-1).to(dtype)
        return grid
