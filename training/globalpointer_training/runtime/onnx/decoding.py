"""The decoder in NumPy, for backends that give the factors of the scores. It finds what `tiled_decode` finds."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from modeling_globalpointer.answers.backend import MAX_SPANS_PER_TOKEN, NAN_SCORES, Found
from modeling_globalpointer.answers.relations import FAINTEST_LINK
from modeling_globalpointer.text.batches import Batch
from modeling_globalpointer.text.spans import sigmoid

TILE_CELLS = 2**22
_ROUNDING = 1e-3


def decode(
    factors: Sequence[np.ndarray], batch: Batch, thresholds: Sequence[float], max_length: int, tile_rows: int = 64
) -> Found:
    floors, limits = _floors(tuple(thresholds)), MAX_SPANS_PER_TOKEN * batch.attention_mask.sum(1)
    found = _decode_tiles(factors, batch, floors, limits, max_length, tile_rows)
    found.spans[:, 2:] = batch.offset_mapping[found.spans[:, :1], found.spans[:, 2:], [0, 1]]
    return found


@lru_cache(1024)
def _floors(thresholds: tuple[float, ...]) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return (np.log(thresholds) - np.log1p(-np.asarray(thresholds))).astype(np.float32)


def _decode_tiles(
    factors: Sequence[np.ndarray], batch: Batch, floors: np.ndarray, limits: np.ndarray, max_length: int, tile_rows: int
) -> Found:
    query, key, start_bias, end_bias = factors
    height = max(1, min(tile_rows, TILE_CELLS // end_bias.size))
    spans, logits, found = np.empty((0, 4), np.int64), np.empty(0, np.float32), 0
    for first in range(0, query.shape[2], height):
        starts, ends = slice(first, first + height), slice(first, first + height + max_length - 1)
        products = query[:, :, starts] @ key[:, :, ends].swapaxes(2, 3)  # B×G×h×w
        allowed = _allowed(batch.start_mask[:, starts], batch.end_mask[:, ends], max_length)
        products += np.where(allowed, 0, -np.inf).astype(np.float32)

        # Entities are rare, so few rows can hold one, and only those get their biases.
        best = products.max(3) + start_bias[:, :, starts] + end_bias[:, :, ends].max(2, keepdims=True)
        if np.isnan(best).any():
            raise FloatingPointError(NAN_SCORES)
        text, kind, row = (best > floors[:, None] - _ROUNDING).nonzero()
        scores = products[text, kind % query.shape[1], row] + start_bias[text, kind, first + row, None]
        scores += end_bias[text, kind, ends]
        hit, column = (scores > floors[kind, None]).nonzero()
        spans = np.concatenate([spans, np.column_stack([text[hit], kind[hit], first + row[hit], first + column])])
        spans, logits = _best_of_each(spans, np.concatenate([logits, scores[hit, column]]), limits)
        found += len(hit)
    asked = None if batch.asked_spans is None else _scores_at(factors, batch.asked_spans)
    return Found(spans, logits, found - len(spans), asked_logits=asked)


def _allowed(start_mask: np.ndarray, end_mask: np.ndarray, max_length: int) -> np.ndarray:
    """B×1×h×w, for masks that begin at the same token."""
    distance = np.arange(end_mask.shape[1]) - np.arange(start_mask.shape[1])[:, None]
    return start_mask[:, None, :, None] & end_mask[:, None, None] & ((distance >= 0) & (distance < max_length))


def _scores_at(factors: Sequence[np.ndarray], spans: np.ndarray) -> np.ndarray:
    query, key, start_bias, end_bias = factors
    text, first, last = np.arange(len(spans))[:, None], spans[..., 0], spans[..., 1]
    products = np.vecdot(query[text, :, first], key[text, :, last])
    return products + start_bias[text, :, first] + end_bias[text, :, last]


def with_links(found: Found, factors: Sequence[np.ndarray], batch: Batch) -> Found:
    """Add what `decode_links` finds."""
    query, key = factors
    size, count, length, _ = query.shape
    linkable, no_bias = batch.offset_mapping.max(-1) >= 0, np.zeros((size, count, length), np.float32)
    tokens = np.broadcast_to(np.arange(length)[:, None], batch.offset_mapping.shape)
    all_pairs = Batch(batch.input_ids, linkable, linkable, linkable, tokens)
    links = decode((query, key, no_bias, no_bias), all_pairs, [float(sigmoid(FAINTEST_LINK))] * count, length)
    window, pointer, pair = links.spans[:, :1], links.spans[:, 1:2], links.spans[:, 2:]
    places = batch.offset_mapping[window, np.where(pointer % 2, pair[:, ::-1], pair), pointer // 2 % 2]
    lost = links.dropped if (links.logits > 0).all() else 0
    rows = np.hstack([window, pointer // 2, places])
    return found._replace(dropped=found.dropped + lost, links=Found(rows, links.logits, 0))


def _best_of_each(spans: np.ndarray, logits: np.ndarray, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if (np.bincount(spans[:, 0], minlength=len(limits)) <= limits).all():
        return spans, logits
    order = np.lexsort((-logits, spans[:, 0]))
    text = spans[order, 0]
    kept = order[np.arange(len(order)) - np.searchsorted(text, text) < limits[text]]
    return spans[kept], logits[kept]
