"""From windows to padded batches."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .tokens import NO_EDGE
from .windows import Window

BUFFERED_BATCHES = 32  # How far a stream is read ahead, to sort it by length.

Owner = TypeVar("Owner")


class Batch(NamedTuple):
    """The model's inputs, under the names that `forward` gives them."""

    input_ids: np.ndarray  # B×n
    attention_mask: np.ndarray
    start_mask: np.ndarray
    end_mask: np.ndarray
    offset_mapping: np.ndarray  # B×n×2
    token_type_ids: np.ndarray | None = None  # Only if a window has a context.
    asked_spans: np.ndarray | None = None  # B×m×2. Only if a window lists its words.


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


def batch_of(windows: Sequence[Window], all_starts: bool = False) -> Batch:
    """With `all_starts`, the offsets also have those that `start_mask` rules out."""
    width = max(1, *(len(window.input_ids) for window in windows))
    gaps = [[NO_EDGE] * (width - len(window.input_ids)) for window in windows]
    rows = [(w.input_ids + gap, w.starts + gap, w.ends + gap) for w, gap in zip(windows, gaps, strict=True)]
    ids, starts, ends = np.array(rows, np.int64).swapaxes(0, 1)
    attended = (ids != NO_EDGE).astype(np.int64)
    offsets = np.stack([padded([w.all_starts for w in windows], NO_EDGE) if all_starts else starts, ends], axis=-1)
    types = padded(list(map(token_types, windows)), 0) if any(window.context.input_ids for window in windows) else None
    words = padded([w.words or () for w in windows], 0, 2) if any(window.words for window in windows) else None
    return Batch(ids * attended, attended, starts != NO_EDGE, ends != NO_EDGE, offsets, types, words)


def token_types(window: Window) -> list[int]:
    return [0] * (len(window.input_ids) - len(window.context.input_ids)) + [*window.context.token_type_ids]


def make_batch(input_ids: Sequence[Any], offsets: np.ndarray, pad_token_id: int | None = None) -> Batch:
    """Padding goes on the right whatever the tokenizer says, so that token indices hold."""
    ids = padded(input_ids, pad_token_id or 0)
    attended = np.arange(ids.shape[1]) < np.array([len(row) for row in input_ids])[:, None]
    return Batch(ids, attended.astype(np.int64), offsets[..., 0] != NO_EDGE, offsets[..., 1] != NO_EDGE, offsets)
