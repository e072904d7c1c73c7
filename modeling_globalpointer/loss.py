"""The ranking loss: log(1 + Σ_neg e^s) + log(1 + Σ_pos e^−s) for each text and type.

With a soft target y, a span enters the first sum with weight 1 − y and the second with weight y.
With a margin, an entity inside another enters the second sum as if it had scored that much less.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from .negatives import sum_other_spans
from .scores import Candidates, SpanScores
from .targets import NOT_A_CANDIDATE, Targets, are_inner, read_targets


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
