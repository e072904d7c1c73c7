"""The ranking loss: log(1 + Σ_neg e^s) + log(1 + Σ_pos e^−s) for each text and type.

With a soft target y, a span enters the first sum with weight 1 − y and the second with weight y.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from .spans import PADDING, Candidates, SpanScores
from .tiles import MASKED, Tile, walk

# Terms this far below their row's largest are lost in float32 anyway, and smaller ones make `exp` slow.
_NEGLIGIBLE = -60.0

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
    """The same B×T losses with no grid of scores. `targets` is a grid, or distinct B×m×3 (type, first, last) rows."""
    batch_size, num_types, length = scores.end_bias.shape
    rows, weights = _grid_to_rows(targets) if targets.dim() == 4 else (targets, (targets[..., 0] != PADDING).float())
    is_gold = weights != 0
    text = torch.arange(batch_size, device=rows.device)[:, None]
    inside = rows.clamp(rows.new_zeros(3), rows.new_tensor([num_types, length, length]) - 1)
    kind, start, end = inside.unbind(-1)
    if (is_gold & ~((inside == rows).all(-1) & candidates.contain(text, start, end))).any():
        raise ValueError(_NOT_A_CANDIDATE)

    # Gold spans are left out of the tiles, not subtracted afterwards: that would cancel once the model fits.
    end_bias = scores.end_bias.masked_fill(~candidates.end_mask[:, None], MASKED)
    per_start = _RowLogSumExp.apply(scores.query, scores.key, end_bias, inside, is_gold, candidates.max_length)
    per_start = (per_start + scores.start_bias).masked_fill(~candidates.start_mask[:, None], -torch.inf)

    gold = scores.at(text, kind, start, end)[:, None]  # B×1×m
    elsewhere = ~is_gold[:, None] | (kind[:, None] != torch.arange(num_types, device=kind.device)[:, None])  # B×T×m
    negatives = (gold + torch.log1p(-weights)[:, None]).masked_fill(elsewhere, -torch.inf)
    positives = (-gold + torch.log(weights)[:, None]).masked_fill(elsewhere, -torch.inf)
    return _log1p_sum_exp(torch.cat([per_start, negatives], dim=-1)) + _log1p_sum_exp(positives)


def _log1p_sum_exp(terms: Tensor) -> Tensor:
    return pad(terms, (0, 1)).logsumexp(-1)


def _grid_to_rows(grid: Tensor) -> tuple[Tensor, Tensor]:
    """The non-zero cells of a grid, as B×m×3 rows and their B×m values. Padding has the value 0."""
    cells = grid.nonzero()
    counts = cells[:, 0].bincount(minlength=len(grid)).tolist()
    values = grid[cells.unbind(-1)].float()
    rows, weights = (
        torch.nn.utils.rnn.pad_sequence(list(flat.split(counts)), batch_first=True) for flat in (cells[:, 1:], values)
    )
    return rows, weights


def _hide_gold(tile: Tile, scores: Tensor, gold: Tensor, is_gold: Tensor) -> None:
    """Mask the gold cells of a tile. The shapes do not depend on the data, so the host never waits."""
    height, width = scores.shape[-2:]
    kind, start, end = gold[tile.texts].unbind(-1)
    row = start - tile.starts.start
    here = is_gold[tile.texts] & (row >= 0) & (row < height)
    cell = (kind * height + row) * width + end - tile.ends.start
    scores.flatten(1).scatter_add_(1, cell * here, MASKED * here)


class _RowLogSumExp(torch.autograd.Function):
    """log Σ_j exp(query[i] · key[j] + end_bias[j]) over the spans that are not gold, as B×T×n.

    As in FlashAttention, the backward pass computes each tile again instead of keeping it.
    """

    @staticmethod
    def forward(
        ctx: Any, query: Tensor, key: Tensor, end_bias: Tensor, gold: Tensor, is_gold: Tensor, max_length: int
    ) -> Tensor:
        result = end_bias.new_empty(end_bias.shape)
        for tile, scores in walk(query, key, end_bias, max_length):
            _hide_gold(tile, scores, gold, is_gold)
            largest = scores.amax(-1, keepdim=True)
            total = scores.sub_(largest).clamp_min_(_NEGLIGIBLE).exp_().sum(-1)
            result[tile.texts, :, tile.starts] = largest.squeeze(-1) + total.log()
        ctx.save_for_backward(query, key, end_bias, gold, is_gold, result)
        ctx.max_length = max_length
        return result

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        query, key, end_bias, gold, is_gold, result = ctx.saved_tensors
        query_grad, key_grad, bias_grad = torch.empty_like(query), torch.zeros_like(key), torch.zeros_like(end_bias)
        with torch.autocast(query.device.type, enabled=False):
            for tile, scores in walk(query, key, end_bias, ctx.max_length):
                starts, ends = (tile.texts, slice(None), tile.starts), (tile.texts, slice(None), tile.ends)
                _hide_gold(tile, scores, gold, is_gold)
                grad = scores.sub_(result[starts][..., None]).clamp_min_(_NEGLIGIBLE).exp_()
                grad *= upstream[starts][..., None]
                if ctx.needs_input_grad[2]:
                    bias_grad[ends] += grad.sum(-2)
                if query.shape[1] == 1:
                    grad = grad.sum(1, keepdim=True)
                query_grad[starts] = grad @ key[ends]
                key_grad[ends] += grad.mT @ query[starts]
        return query_grad, key_grad, bias_grad, None, None, None
