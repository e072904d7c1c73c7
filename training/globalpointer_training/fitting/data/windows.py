"""Training windows on disk, so that they need not fit in memory."""

import uuid
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute
from datasets import Dataset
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


def token_ids(windows: Dataset) -> set[int]:
    return set(pyarrow.compute.list_flatten(windows.data.column("input_ids")).unique().to_pylist())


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
