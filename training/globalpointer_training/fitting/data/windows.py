"""Training windows on disk, so that they need not fit in memory, and their batches."""

import math
import uuid
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute
from datasets import Dataset, concatenate_datasets
from transformers import PreTrainedConfig, PreTrainedTokenizerBase, TrainerCallback, TrainerState, TrainingArguments

from modeling_globalpointer import DocumentEncoder
from modeling_globalpointer.text.batches import batch_by_length
from modeling_globalpointer.text.pairs import CONTEXT, context_of

from ...core.document import Document, blocks
from ..weak_labels.pseudo_labels import SOFT_TARGET

_KEYS = ("text", "entities", "annotated_labels", "relations")
_ROWS = ("offset_mapping", "span_targets", "relation_targets", "labels")


def encode_windows(
    documents: Iterable[Document], tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig, folder: Path
) -> Dataset:
    encode = DocumentEncoder(tokenizer, config, warn=False, soft_key=SOFT_TARGET)

    def columns(block: list[Document]) -> dict[str, list[Any]]:
        contexts = [context_of(document, config.context) for document in block]
        return {key: [document.get(key) for document in block] for key in _KEYS} | {CONTEXT: contexts}

    return write_windows(map(encode, map(columns, blocks(documents))), folder / f"{uuid.uuid4().hex}.arrow")


def write_windows(batches: Iterable[dict[str, list[Any]]], path: Path) -> Dataset:
    """Write batches of columns of arrays, and map them into memory. There must be at least one."""
    tables = (pyarrow.table({name: _lists(name, column) for name, column in columns.items()}) for columns in batches)
    first = next(tables)
    with pyarrow.ipc.new_stream(str(path), first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
    return Dataset.from_file(str(path))


def _lists(name: str, column: list[Any]) -> pyarrow.Array:
    numbers = pyarrow.list_(pyarrow.float32() if name == "span_targets" else pyarrow.int32())
    return pyarrow.array([array.tolist() for array in column], pyarrow.list_(numbers) if name in _ROWS else numbers)


def window_lengths(windows: Dataset) -> np.ndarray:
    return pyarrow.compute.list_value_length(windows.data.column("input_ids")).to_numpy()


class LengthBatches(TrainerCallback):
    """A training set in which each run of a batch size's items is one batch of windows of like length.

    `Trainer` reads it in order. A batch that `max_tokens` cuts short is filled with repeats, which are not fetched.
    As a callback, it deals the windows anew for each epoch. Under any other sampler it is a plain list of windows.

    Args:
        replay: More windows, of which each epoch reads another `replayed_share`.
    """

    def __init__(
        self, windows: Dataset, max_tokens: int, replay: Dataset | None = None, replayed_share: float = 1
    ) -> None:
        self._count, self._max_tokens = len(windows), max_tokens
        self._windows = concatenate_datasets([windows, replay]) if replay else windows
        lengths = window_lengths(self._windows)
        # Replayed windows of like length take turns in one place, so that every epoch has as many batches.
        by_length = self._count + lengths[self._count :].argsort(kind="stable")
        places = math.ceil(min(1, replayed_share) * len(by_length))
        self._turns = np.array_split(by_length, places) if places else []
        self._lengths = np.array([*lengths[: self._count], *(lengths[turns[-1]] for turns in self._turns)])
        self._items = np.arange(len(self._lengths))

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self._windows[int(self._items[index])]

    def __getitems__(self, indices: list[int]) -> list[dict[str, Any]]:
        return self._windows.__getitems__(list(dict.fromkeys(self._items[indices].tolist())))

    def token_ids(self) -> list[int]:
        return pyarrow.compute.list_flatten(self._windows.data.column("input_ids")).unique().to_pylist()

    def deal(self, args: TrainingArguments, epoch: int = 0) -> None:
        # Seeded, so that all processes and a resumed run deal alike.
        for_run, for_epoch = np.random.default_rng(args.seed), np.random.default_rng([args.seed, epoch])
        replayed = np.array([for_run.permutation(turns)[epoch % len(turns)] for turns in self._turns], dtype=int)
        order = for_epoch.permutation(len(self._lengths))
        self._items = np.concatenate([np.arange(self._count), replayed])[order]
        if args.train_sampling_strategy == "sequential":
            size, max_tokens = args.train_batch_size, max(1, args.n_gpu) * self._max_tokens
            batches = batch_by_length(self._lengths[order], size, max_tokens)
            self._items = for_epoch.permutation([np.resize(self._items[batch], size) for batch in batches]).flatten()

    def on_init_end(self, args: TrainingArguments, state: TrainerState, control: Any, **kwargs: Any) -> None:
        self.deal(args)

    def on_epoch_begin(self, args: TrainingArguments, state: TrainerState, control: Any, **kwargs: Any) -> None:
        self.deal(args, int(state.epoch or 0))
