"""Batches within a token budget, for a `Trainer` that knows only fixed batch sizes."""

from typing import Any, NamedTuple

import numpy as np
from datasets import Dataset
from transformers import TrainerCallback, TrainerState, TrainingArguments

from modeling_globalpointer.batching import batch_by_length

from .windows import window_lengths


class Rotation(NamedTuple):
    windows: int
    per_epoch: int


NO_ROTATION = Rotation(0, 0)


def join_batches(items: list[Any]) -> list[dict[str, Any]]:
    """The windows in what a collator gets: windows, or batches of them."""
    return [window for item in items for window in (item if isinstance(item, list) else [item])]


class LengthBatches(TrainerCallback):
    """A data set whose every item is a whole batch of windows of like length. `Trainer` shuffles the batches.

    As a callback, it deals windows of equal length into new batches each epoch.

    Args:
        rotation: Windows at the end of `windows`, of which each epoch takes only the next few.
    """

    def __init__(self, windows: Dataset, batch_size: int, max_tokens: int, rotation: Rotation = NO_ROTATION) -> None:
        self._windows, self._rotation, self._fixed = windows, rotation, len(windows) - rotation.windows
        # Trainer needs the same number of batches in every epoch, so the first epoch's lengths stand for all.
        self._lengths = window_lengths(windows)[: self._fixed + min(rotation)]
        self._order = np.arange(len(self._lengths))
        self._limits = batch_size, max_tokens
        self._batches = list(batch_by_length(self._lengths, *self._limits))

    def __len__(self) -> int:
        return len(self._batches)

    def __getitem__(self, index: int) -> list[dict[str, Any]]:
        return self._windows.__getitems__(self._order[self._batches[index]].tolist())

    def on_epoch_begin(self, args: TrainingArguments, state: TrainerState, control: Any, **kwargs: Any) -> None:
        # Seeded by the epoch, so that all processes and a resumed run deal alike.
        epoch = int(state.epoch or 0)
        order = np.random.default_rng([args.seed, epoch]).permutation(len(self._lengths))
        self._batches = list(batch_by_length(self._lengths[order], *self._limits))
        turned = (order - self._fixed + epoch * self._rotation.per_epoch) % max(1, self._rotation.windows)
        self._order = np.where(order < self._fixed, order, self._fixed + turned)
