"""From windows to padded batches."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from .alignment import NO_EDGE
from .windows import Window

BATCH_SIZE = 64
CPU_BATCH_TOKENS = 2048
ACCELERATOR_BATCH_TOKENS = 32768
BUFFERED_BATCHES = 32  # How far a stream is read ahead, to sort it by length.

Owner = TypeVar("Owner")


def batch_limits(device: torch.device, batch_size: int | None, max_tokens: int | None) -> tuple[int, int]:
    """The most windows and tokens in a batch at prediction, with the device's defaults filled in."""
    default_tokens = CPU_BATCH_TOKENS if device.type == "cpu" else ACCELERATOR_BATCH_TOKENS
    return batch_size or BATCH_SIZE, max_tokens or default_tokens


def read_ahead(
    windows: Iterable[tuple[Owner, Window]], batch_size: int, max_tokens: int
) -> Iterator[list[tuple[Owner, Window]]]:
    """Cut a stream of windows, each beside what it belongs to, into lists of a few batches."""
    buffer, tokens = [], 0
    for owner, window in windows:
        buffer.append((owner, window))
        tokens += len(window.input_ids)
        if len(buffer) >= BUFFERED_BATCHES * batch_size or tokens >= BUFFERED_BATCHES * max_tokens:
            yield buffer
            buffer, tokens = [], 0
    yield buffer


def batch_by_length(lengths: Sequence[int] | np.ndarray, batch_size: int, max_tokens: int) -> Iterator[np.ndarray]:
    """Yield the indices of windows of like length, longest first, within both limits. Padding counts as tokens."""
    order = np.argsort(-np.asarray(lengths), kind="stable")
    first = 0
    while first < len(order):
        size = max(1, min(batch_size, max_tokens // max(1, int(lengths[order[first]]))))
        yield order[first : first + size]
        first += size


def pad(rows: Sequence[Any], value: int, *item_shape: int) -> Tensor:
    """Stack sequences of unequal length. The result is at least one wide."""
    batch = np.full((len(rows), max(1, *map(len, rows)), *item_shape), value, dtype=np.int64)
    for padded, row in zip(batch, rows, strict=True):
        if len(row):
            padded[: len(row)] = row
    return torch.from_numpy(batch)


def model_inputs(windows: Sequence[Window], pad_token_id: int | None) -> dict[str, Tensor]:
    offsets = [np.transpose([window.starts, window.ends]) for window in windows]
    return pad_windows([window.input_ids for window in windows], offsets, pad_token_id)


def pad_windows(input_ids: Sequence[Any], offsets: Sequence[Any], pad_token_id: int | None) -> dict[str, Tensor]:
    """The model's inputs. Padding goes on the right whatever the tokenizer says, so that token indices hold."""
    padded = pad(input_ids, pad_token_id or 0)
    offset_mapping = pad(offsets, NO_EDGE, 2)
    lengths = torch.tensor([len(ids) for ids in input_ids])
    return {
        "input_ids": padded,
        "attention_mask": (torch.arange(padded.shape[1]) < lengths[:, None]).long(),
        "start_mask": offset_mapping[..., 0] != NO_EDGE,
        "end_mask": offset_mapping[..., 1] != NO_EDGE,
        "offset_mapping": offset_mapping,
    }
