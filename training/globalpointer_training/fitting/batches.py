"""Batches within a token budget, for a `Trainer` that knows only fixed batch sizes."""

from typing import Any

import numpy as np
from datasets import Dataset
from transformers import TrainerCallback, TrainerState, TrainingArguments

from modeling_globalpointer.batching import batch_by_length

from .windows import window_lengths


def join_batches(items: list[Any]) -> list[dict[str, Any]]:
    """The windows in what a collator gets: windows, or batches of them."""
    return [window for item in items for window in (item if isinstance(item, list) else [item])]


class LengthBatches(TrainerCallback):
    """A data set whose every item is a whole batch of windows of like length. `Trainer` shuffles the batches.

    As a callback, it deals windows of equal length into new batches each epoch.
    """

    def __init__(self, windows: Dataset, batch_size: int, max_tokens: int) -> None:
        self._windows, self._lengths = windows, window_lengths(windows)
        self._order = np.arange(len(self._lengths))
        self._limits = batch_size, max_tokens
        self._batches = list(batch_by_length(self._lengths, *self._limits))

    def __len__(self) -> int:
        return len(self._batches)

    def __getitem__(self, index: int) -> list[dict[str, Any]]:
        return self._windows.__getitems__(self._order[self._batches[index]].tolist())

    def on_epoch_begin(self, args: TrainingArguments, state: TrainerState, control: Any, **kwargs: Any) -> None:
        # Seeded by the epoch, so that all processes and a resumed run deal alike.
        self._order = np.random.default_rng([args.seed, int(state.epoch or 0)]).permutation(len(self._lengths))
        self._batches = list(batch_by_length(self._lengths[self._order], *self._limits))
