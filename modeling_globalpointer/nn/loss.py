"""Targets as the few spans that have any, from a grid or from rows, and their nesting."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..text.spans import PADDING
from .negatives import sum_other_spans
from .scores import Candidates, Cells, SpanScores

NOT_A_CANDIDATE = (
    "A target is not a candidate span: its type is unknown, or it lies on padding, on a masked token, "
    "below the diagonal or beyond max_span_length."
)


class Targets(NamedTuple):
    cells: Cells
    weights: Tensor  # B×T×m, from 0 to 1


def read_targets(targets: Tensor, num_types: int, candidates: Candidates) -> Targets:
    """From a B×T×n×n grid, or B×m×3 rows of (type, first token, last token), or B×m×4 with a soft target."""
    length = candidates.start_mask.shape[1]
    cells, weights = _of_grid(targets) if targets.dim() == 4 else _of_rows(targets, num_types, length)
    text = torch.arange(len(weights), device=weights.device)[:, None]
    if (cells.used & ~candidates.contain(text, cells.start, cells.end)).any():
        raise ValueError(NOT_A_CANDIDATE)
    return Targets(cells, weights)


def are_inner(targets: Targets, candidates: Candidates) -> Tensor:
    """B×m, true for an entity that lies within a longer one. A soft target below a half is no entity."""
    (start, end, used), weights = targets
    is_entity = used & (weights.amax(1) >= 0.5)
    furthest = torch.full_like(candidates.start_mask, -1, dtype=end.dtype)  # Of the entities that start at each token.
    furthest.scatter_reduce_(1, start, end.where(is_entity, -1), "amax")
    furthest_before = pad(furthest.cummax(1).values, (1, 0), value=-1)
    return is_entity & ((furthest.gather(1, start) > end) | (furthest_before.gather(1, start) >= end))


def _of_grid(grid: Tensor) -> Targets:
    batch_size, num_types, length, _ = grid.shape
    is_gold = grid.any(1).flatten(1)
    used, places = is_gold.byte().topk(max(1, int(is_gold.sum(1).max())))
    weights = grid.flatten(2).gather(2, places[:, None].expand(batch_size, num_types, -1))
    return Targets(Cells(places // length, places % length, used.bool()), weights.float())


def _of_rows(rows: Tensor, num_types: int, length: int) -> Targets:
    rows = pad(rows, (0, 0, 0, 1), value=PADDING)  # So that there is at least one.
    is_row = rows[..., 0] != PADDING
    soft, rows = rows[..., 3:].prod(-1), rows[..., :3].long()  # The product of nothing is 1.
    inside = rows.clamp(rows.new_zeros(3), rows.new_tensor([num_types, length, length]) - 1)
    if (is_row & (inside != rows).any(-1)).any():
        raise ValueError(NOT_A_CANDIDATE)
    kind, start, end = inside.unbind(-1)
    cells, slots = _distinct(Cells(start, end, is_row), length)
    weights = torch.zeros(len(rows), num_types, cells.used.shape[1], device=rows.device)
    weights[torch.arange(len(rows), device=rows.device)[:, None], kind, slots] = (is_row * soft).float()
    return Targets(cells, weights)


def _distinct(spans: Cells, length: int) -> tuple[Cells, Tensor]:
    """Each text's spans once, and for each of `spans` its place among them."""
    unused = length**2
    places, order = (spans.start * length + spans.end).where(spans.used, unused).sort()
    rank = pad(places.diff() > 0, (1, 0)).cumsum(1)
    distinct = places.new_full((len(places), int(rank.max()) + 1), unused).scatter_(1, rank, places)
    return Cells(distinct // length % length, distinct % length, distinct < unused), rank.scatter(1, order, rank)


def dense_loss(logits: Tensor, targets: Tensor, candidates: Candidates) -> Tensor:
    """The formula on whole B×T×n×n grids, giving B×T losses. It is the oracle for `tiled_loss`."""
    outside, targets = ~candidates.grid(), targets.float()
    if (outside & (targets != 0)).any():
        raise ValueError(NOT_A_CANDIDATE)
    negatives = (logits + torch.log1p(-targets)).masked_fill(outside, -torch.inf)
    positives = (-logits + torch.log(targets)).masked_fill(outside, -torch.inf)
    return _log1p_sum_exp(negatives.flatten(2)) + _log1p_sum_exp(positives.flatten(2))


@torch.compiler.disable  # Tracing would unroll the tiles and recompile for each length.
def tiled_loss(scores: SpanScores, targets: Tensor, candidates: Candidates, margin: float = 0) -> Tensor:
    """The same B×T losses with no grid of scores. `targets` is a grid, or B×m×3 rows of (type, first, last)."""
    cells, weights = read_targets(targets, scores.end_bias.shape[1], candidates)
    # Gold spans are left out of the tiles, not subtracted afterwards: that would cancel once the model fits.
    others, gold = sum_other_spans(scores, candidates, cells)  # B×T, B×T×m
    unused = ~cells.used[:, None]
    negatives = (gold + torch.log1p(-weights)).masked_fill(unused, -torch.inf)
    positives = (-gold + torch.log(weights)).masked_fill(unused, -torch.inf)
    if margin:
        positives = positives + margin * are_inner(Targets(cells, weights), candidates)[:, None]
    return torch.cat([others[..., None], negatives], dim=-1).logsumexp(-1) + _log1p_sum_exp(positives)


def _log1p_sum_exp(terms: Tensor) -> Tensor:
    return pad(terms, (0, 1)).logsumexp(-1)
