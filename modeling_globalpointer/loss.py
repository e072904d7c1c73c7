"""The ranking loss: log(1 + Σ_neg e^s) + log(1 + Σ_pos e^−s) for each text and type.

With a soft target y, a span enters the first sum with weight 1 − y and the second with weight y.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from .negatives import sum_other_spans
from .spans import PADDING, Candidates, Cells, SpanScores

_NOT_A_CANDIDATE = (
    "A target is not a candidate span: its type is unknown, or it lies on padding, on a masked token, "
    "below the diagonal or beyond max_span_length."
)


def dense_loss(logits: Tensor, targets: Tensor, candidates: Candidates) -> Tensor:
    """The formula on whole B×T×n×n grids, giving B×T losses. It is the oracle for `tiled_loss`."""
    outside, targets = ~candidates.grid(), targets.float()
    if (outside & (targets != 0)).any():
        raise ValueError(_NOT_A_CANDIDATE)
    negatives = (logits + torch.log1p(-targets)).masked_fill(outside, -torch.inf)
    positives = (-logits + torch.log(targets)).masked_fill(outside, -torch.inf)
    return _log1p_sum_exp(negatives.flatten(2)) + _log1p_sum_exp(positives.flatten(2))


@torch.compiler.disable  # Tracing would unroll the tiles and recompile for each length.
def tiled_loss(scores: SpanScores, targets: Tensor, candidates: Candidates) -> Tensor:
    """The same B×T losses with no grid of scores. `targets` is a grid, or B×m×3 rows of (type, first, last)."""
    cells, weights = _cells_of_grid(targets) if targets.dim() == 4 else _cells_of_rows(targets, scores.end_bias.shape)
    text = torch.arange(len(weights), device=weights.device)[:, None]
    if (cells.used & ~candidates.contain(text, cells.start, cells.end)).any():
        raise ValueError(_NOT_A_CANDIDATE)

    # Gold spans are left out of the tiles, not subtracted afterwards: that would cancel once the model fits.
    others, gold = sum_other_spans(scores, candidates, cells)  # B×T, B×T×m
    unused = ~cells.used[:, None]
    negatives = (gold + torch.log1p(-weights)).masked_fill(unused, -torch.inf)
    positives = (-gold + torch.log(weights)).masked_fill(unused, -torch.inf)
    return torch.cat([others[..., None], negatives], dim=-1).logsumexp(-1) + _log1p_sum_exp(positives)


def _log1p_sum_exp(terms: Tensor) -> Tensor:
    return pad(terms, (0, 1)).logsumexp(-1)


def _cells_of_grid(grid: Tensor) -> tuple[Cells, Tensor]:
    """The spans that are gold for any type, and their B×T×m targets."""
    batch_size, num_types, length, _ = grid.shape
    is_gold = grid.any(1).flatten(1)
    used, places = is_gold.byte().topk(int(is_gold.sum(1).max()))
    weights = grid.flatten(2).gather(2, places[:, None].expand(batch_size, num_types, -1))
    return Cells(places // length, places % length, used.bool()), weights.float()


def _cells_of_rows(rows: Tensor, shape: torch.Size) -> tuple[Cells, Tensor]:
    batch_size, num_types, length = shape
    is_row = rows[..., 0] != PADDING
    inside = rows.clamp(rows.new_zeros(3), rows.new_tensor([num_types, length, length]) - 1)
    if (is_row & (inside != rows).any(-1)).any():
        raise ValueError(_NOT_A_CANDIDATE)
    kind, start, end = inside.unbind(-1)
    # The rows of one span share the slot of the first of them.
    place = (start * length + end).where(is_row, length**2)
    places = place.sort().values
    weights = torch.zeros(batch_size, num_types, place.shape[1], device=rows.device)
    weights[torch.arange(batch_size, device=rows.device)[:, None], kind, torch.searchsorted(places, place)] = 1
    used = weights.any(1) & (places < length**2)
    return Cells(places // length * used, places % length, used), weights
