"""The ranking loss of each text and type: log(1 + Σ_neg e^s) + log(1 + Σ_pos e^−s).

With a soft target y, a span enters the first sum with weight 1 − y, and the second with weight y.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.utils.checkpoint import checkpoint

from .negatives import sum_other_spans
from .scores import Candidates, SpanScores
from .targets import Targets, read_targets

DENSE_CELLS = 2**22  # 16 MB. An accelerator scores a grid this small sooner than it launches the kernels of a tile.


def ranking_loss(
    scores: SpanScores, targets: Targets, candidates: Candidates, margin: float = 0, incomplete: Tensor | None = None
) -> Tensor:
    """The B×T losses, by the formula that suits the device and the size.

    Args:
        margin: An entity inside a longer one must score this much more.
        incomplete: B, true where a span with no target is not known to be a negative.
    """
    batch_size, num_types, length = scores.end_bias.shape
    is_small = batch_size * num_types * length**2 <= DENSE_CELLS
    if targets.is_grid and not (is_small or torch.compiler.is_compiling()):
        halves = _dense_in_parts(scores, targets, candidates, margin, max(1, DENSE_CELLS // (num_types * length**2)))
    elif targets.is_grid or (is_small and has_slow_launches(scores.query.device)):
        halves = _dense(scores, targets, candidates, margin)
    else:
        halves = _tiled(scores, targets, candidates, margin)
    negatives, positives = halves
    return positives + (negatives if incomplete is None else negatives * ~incomplete.bool()[:, None])


def has_slow_launches(device: torch.device) -> bool:
    return device.type != "cpu"


def dense_loss(logits: Tensor, targets: Tensor, candidates: Candidates) -> Tensor:
    """The formula on whole B×T×n×n grids. It is the oracle for `tiled_loss`."""
    negatives, positives = _halves(logits.flatten(2), targets.float().flatten(2), candidates.grid().flatten(2))
    return negatives + positives


def tiled_loss(scores: SpanScores, targets: Tensor, candidates: Candidates, margin: float = 0) -> Tensor:
    """The same with no large grid of scores. `targets` is a grid, or B×m×3 rows of (type, first, last)."""
    return ranking_loss(scores, read_targets(targets, scores.end_bias.shape[1], candidates), candidates, margin)


def _halves(logits: Tensor, weights: Tensor, counted: Tensor, margins: Tensor | float = 0) -> tuple[Tensor, Tensor]:
    """The formula's two terms, over the last dimension."""
    negatives = (logits + torch.log1p(-weights)).masked_fill(~counted, -torch.inf)
    positives = (margins - logits + torch.log(weights)).masked_fill(~counted, -torch.inf)
    return pad(negatives, (0, 1)).logsumexp(-1), pad(positives, (0, 1)).logsumexp(-1)


def _tiled(scores: SpanScores, targets: Targets, candidates: Candidates, margin: float) -> tuple[Tensor, Tensor]:
    # Gold spans are left out of the tiles, not subtracted afterwards: that would cancel once the model fits.
    (cells, weights, _), length = targets, scores.end_bias.shape[2]
    others, gold = sum_other_spans(scores, candidates, cells)  # B×T, B×T×m
    unused, margins = ~cells.used[:, None], margin * targets.are_inner(length)[:, None] if margin else 0
    negatives = (gold + torch.log1p(-weights)).masked_fill(unused, -torch.inf)
    positives = (margins - gold + torch.log(weights)).masked_fill(unused, -torch.inf)
    return torch.cat([others[..., None], negatives], dim=-1).logsumexp(-1), pad(positives, (0, 1)).logsumexp(-1)


def _dense(scores: SpanScores, targets: Targets, candidates: Candidates, margin: float) -> tuple[Tensor, Tensor]:
    length = scores.end_bias.shape[2]
    places = (targets.cells.start * length + targets.cells.end)[:, None]

    def as_grid(values: Tensor) -> Tensor:
        return values.new_zeros(*values.shape[:2], length**2).scatter_add(2, places.expand_as(values), values)

    margins = margin * as_grid(targets.are_inner(length)[:, None].float()) if margin else 0
    return _halves(scores.grid(candidates).flatten(2), as_grid(targets.weights), candidates.grid().flatten(2), margins)


def _dense_in_parts(
    scores: SpanScores, targets: Targets, candidates: Candidates, margin: float, texts: int
) -> tuple[Tensor, Tensor]:
    """A few texts at a time, whose grids the backward pass computes again instead of keeping them."""

    def of_texts(first: int) -> tuple[Tensor, Tensor]:
        return _dense(*_sliced_texts((scores, targets, candidates, margin), slice(first, first + texts)))

    parts = [checkpoint(of_texts, first, use_reentrant=False) for first in range(0, len(scores.query), texts)]
    negatives, positives = map(torch.cat, zip(*parts, strict=True))
    return negatives, positives


def _sliced_texts(value: Any, texts: slice) -> Any:
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(_sliced_texts(part, texts) for part in value)
    return value[texts] if isinstance(value, Tensor) else value
