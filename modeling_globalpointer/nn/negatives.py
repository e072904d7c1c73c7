"""The costly part of the loss: log(1 + Σ e^s) over all but a few spans, and its gradient, a tile at a time."""

import math
import re
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import hardshrink, pad

from .kernels import without_autocast
from .scores import Candidates, Cells, SpanScores
from .tiles import walk

_LOG2_E = math.log2(math.e)
_WIDEST_BIAS_RANGE = 650  # float64 holds e^±650. Biases lie further apart only once a training has diverged.
_NEGLIGIBLE = 1e-30  # Smaller gradients turn denormal, which makes matrix products slow.


def sum_other_spans(scores: SpanScores, candidates: Candidates, cells: Cells) -> tuple[Tensor, Tensor]:
    """Return log(1 + Σ e^s) over the candidates other than `cells` (B×T), and the scores at `cells` (B×T×m)."""
    query, key, start_bias, end_bias = scores
    if torch.compiler.is_compiling():
        return _in_one_operation(scores, candidates, cells)
    if not scores.is_shared:
        return _OwnVectors.apply(query, key, candidates, cells)
    if query.device.type == "mps":  # It has no float64.
        return _OwnVectors.apply(*_absorb_biases(scores), candidates, cells)
    per_start = _SharedVectors.apply(query, key, end_bias, candidates, cells) + start_bias
    products = (_pick(query, cells.start) * _pick(key, cells.end)).sum(-1)
    biases = _pick(start_bias[..., None], cells.start) + _pick(end_bias[..., None], cells.end)
    return pad(per_start, (0, 1)).logsumexp(-1), products + biases.squeeze(-1)


def _absorb_biases(scores: SpanScores) -> tuple[Tensor, Tensor]:
    """Queries and keys for each type, two entries longer, whose products are the whole scores."""
    start_bias, end_bias = scores.start_bias[..., None], scores.end_bias[..., None]
    query, key = (vectors.expand(*end_bias.shape[:3], -1) for vectors in scores[:2])
    ones = torch.ones_like(end_bias)
    return torch.cat([query, start_bias, ones], dim=-1), torch.cat([key, ones, end_bias], dim=-1)


def _index(vectors: Tensor, tokens: Tensor) -> Tensor:
    return tokens[:, None, :, None].expand(-1, vectors.shape[1], -1, vectors.shape[3])


def _pick(vectors: Tensor, tokens: Tensor) -> Tensor:
    """From B×G×n×d, the vectors at B×m tokens."""
    return vectors.gather(2, _index(vectors, tokens))


def _exp_(exponents: Tensor) -> Tensor:
    """In place. On a CPU `exp` is many times slower where it underflows, as on every masked cell; `exp2` is not."""
    return exponents.mul_(_LOG2_E).exp2_()


def _sum_with_gradients(
    query: Tensor, key: Tensor, candidates: Candidates, cells: Cells, wants_gradients: bool = True
) -> tuple[Tensor, Any, Any, Tensor]:
    """For types with queries and keys of their own. One pass gives the sum, its two gradients, and their factor.

    Each tile's terms are relative to the largest score so far. Later tiles start further right, so a token's
    gradients are final, and relative to that same score, after the tile that starts on it.
    """
    query_grad, key_grad = (torch.empty_like(query), torch.zeros_like(key)) if wants_gradients else (None, None)
    largest = query.new_zeros(*query.shape[:2], 1, 1)  # The 1 in the sum is e^0.
    references, sums = query.new_empty(2, *query.shape[:3], 1)
    for tile, scores in walk(query, key, candidates, query.shape[1], cells):
        earlier = largest[tile.texts]
        reference = earlier.maximum(scores.amax((2, 3), keepdim=True))
        terms = _exp_(scores.sub_(reference))
        references[tile.at_starts], sums[tile.at_starts] = reference, terms.sum(-1, keepdim=True)
        if query_grad is not None and key_grad is not None:
            query_grad[tile.at_starts] = terms @ key[tile.at_ends]
            so_far = key_grad[tile.at_ends]
            torch.addcmul(terms.mT @ query[tile.at_starts], so_far, (earlier - reference).exp(), out=so_far)
        largest[tile.texts] = reference
    total = pad((references + sums.log()).squeeze(-1), (0, 1)).logsumexp(-1)
    return total, query_grad, key_grad, (references - total[..., None, None]).exp()


# A checkpoint's copy of this code may be loaded beside the package, so each has a namespace of its own.
@torch.library.custom_op(re.sub(r"\W", "_", __name__) + "::sum_tiles", mutates_args=())
def _sum_tiles(query: Tensor, key: Tensor, masks: list[Tensor], max_length: int, cells: list[Tensor]) -> list[Tensor]:
    with without_autocast(query.device):
        candidates = Candidates(masks[0], masks[1], max_length)
        total, query_grad, key_grad, factor = _sum_with_gradients(query, key, candidates, Cells(*cells))
    return [total, query_grad * factor, key_grad * factor]


@_sum_tiles.register_fake
def _shapes_of_sum_tiles(query: Tensor, key: Tensor, *_: Any) -> list[Tensor]:
    return [query.new_empty(query.shape[:2]), torch.empty_like(query), torch.empty_like(key)]


def _in_one_operation(scores: SpanScores, candidates: Candidates, cells: Cells) -> tuple[Tensor, Tensor]:
    """For `torch.compile`, which would otherwise unroll the tiles, and start anew for each length."""
    query, key = _absorb_biases(scores) if scores.is_shared else scores[:2]
    masks = [candidates.start_mask, candidates.end_mask]
    total, query_grad, key_grad = _sum_tiles(query.detach(), key.detach(), masks, candidates.max_length, list(cells))
    tangent = (query * query_grad + key * key_grad).sum((2, 3))  # It has the same gradient as the total.
    return total + (tangent - tangent.detach()), (_pick(query, cells.start) * _pick(key, cells.end)).sum(-1)


class _OwnVectors(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, candidates: Candidates, cells: Cells) -> tuple[Tensor, Tensor]:
        total, *gradients = _sum_with_gradients(query, key, candidates, cells, any(ctx.needs_input_grad))
        gold_query, gold_key = _pick(query, cells.start), _pick(key, cells.end)
        ctx.save_for_backward(*gradients, gold_query, gold_key)
        ctx.cells = cells
        return total, (gold_query * gold_key).sum(-1)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, total_grad: Tensor, gold_grad: Tensor) -> tuple[Tensor | None, ...]:
        query_grad, key_grad, factor, gold_query, gold_key = ctx.saved_tensors
        factor, gold_grad = factor * total_grad[..., None, None], gold_grad[..., None]
        return (
            (query_grad * factor).scatter_add_(2, _index(query_grad, ctx.cells.start), gold_grad * gold_key),
            (key_grad * factor).scatter_add_(2, _index(key_grad, ctx.cells.end), gold_grad * gold_query),
            None,
            None,
        )


class _SharedVectors(torch.autograd.Function):
    """For types that share queries and keys: log Σ_j e^(query[i] · key[j]) · e^end_bias[t,j], as B×T×n.

    One exponential of a tile serves all types, through a matrix product. The two factors may peak at different ends,
    so they are float64. As in FlashAttention, the backward pass computes each tile again instead of keeping it.
    """

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, end_bias: Tensor, candidates: Candidates, cells: Cells) -> Tensor:
        largest_bias = end_bias.amax(-1, keepdim=True)
        weights = (end_bias - largest_bias).clamp_min(-_WIDEST_BIAS_RANGE).double().exp().contiguous()
        largest, sums = query.new_empty(*query.shape[:3], 1), torch.empty_like(weights)
        for tile, products in walk(query, key, candidates, 2, cells):
            largest[tile.at_starts] = products.amax(-1, keepdim=True)
            terms = _exp_(products.sub_(largest[tile.at_starts]).double()).squeeze(1)
            sums[tile.at_starts] = weights[tile.at_ends] @ terms.mT
        ctx.save_for_backward(query, key, weights, largest, sums)
        ctx.spans = candidates, 2, cells
        return sums.log().float() + largest.squeeze(-1) + largest_bias

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        query, key, weights, largest, sums = ctx.saved_tensors
        query_grad, key_grad, weights_grad = torch.empty_like(query), torch.zeros_like(key), torch.zeros_like(weights)
        sums_grad = upstream / sums
        with without_autocast(query.device):
            for tile, products in walk(query, key, *ctx.spans):
                terms = _exp_(products.sub_(largest[tile.at_starts]).double()).squeeze(1)
                weights_grad[tile.at_ends] += sums_grad[tile.at_starts] @ terms
                terms *= sums_grad[tile.at_starts].mT @ weights[tile.at_ends]
                grad = hardshrink(terms.float(), _NEGLIGIBLE)[:, None]
                query_grad[tile.at_starts] = grad @ key[tile.at_ends]
                key_grad[tile.at_ends] += grad.mT @ query[tile.at_starts]
        return query_grad, key_grad, (weights_grad * weights).float(), None, None
