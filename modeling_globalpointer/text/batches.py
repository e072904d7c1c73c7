"""Padded batches of windows of like length."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .tokens import NO_EDGE


class Batch(NamedTuple):
    """The model's inputs, under the names that `forward` gives them."""

    input_ids: np.ndarray  # B×n
    attention_mask: np.ndarray
    start_mask: np.ndarray
    end_mask: np.ndarray
    offset_mapping: np.ndarray  # B×n×2
    token_type_ids: np.ndarray | None = None  # Only if a window has a context of another type.
    asked_spans: np.ndarray | None = None  # B×m×2. Only for a cover: the tokens of its words.


def batch_by_length(
    lengths: Sequence[int] | np.ndarray, batch_size: int, max_tokens: int, max_padding: int | None = None
) -> Iterator[np.ndarray]:
    """Yield the indices of windows of like length, longest first, within the limits. Padding counts as tokens."""
    lengths = np.asarray(lengths)
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        longest = int(lengths[order[0]])
        batch = order[: max(1, min(batch_size, max_tokens // max(1, longest)))]
        if max_padding is not None:
            batch = batch[(longest - lengths[batch]).cumsum() <= max_padding]
        yield batch
        order = order[len(batch) :]


def padded(rows: Sequence[Any], value: int, *item_shape: int, dtype: Any = np.int64) -> np.ndarray:
    """Stack sequences of unequal length. The result is at least one wide."""
    batch = np.full((len(rows), max(1, *map(len, rows)), *item_shape), value, dtype=dtype)
    for place, row in zip(batch, rows, strict=True):
        if len(row):
            place[: len(row)] = row
    return batch


def make_batch(input_ids: Sequence[Any], offsets: np.ndarray, pad_token_id: int | None = None) -> Batch:
    """Padding goes on the right whatever the tokenizer says, so that token indices hold."""
    ids = padded(input_ids, pad_token_id or 0)
    attended = np.arange(ids.shape[1]) < np.array([len(row) for row in input_ids])[:, None]
    return Batch(ids, attended.astype(np.int64), offsets[..., 0] != NO_EDGE, offsets[..., 1] != NO_EDGE, offsets)
