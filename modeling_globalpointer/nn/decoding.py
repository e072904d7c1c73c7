"""From span scores to the spans above a threshold."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..answers.backend import MAX_SPANS_PER_TOKEN, NAN_SCORES
from ..text.spans import PADDING
from .scores import Candidates, SpanScores
from .tiles import MASKED, tile_cells, walk

# Two matrix products of different shapes may round one score differently.
_ROUNDING = 1e-3


class Decoded(NamedTuple):
    spans: Tensor  # B×k×3 rows of (type, first token, last token), best first, padded with −100
    span_logits: Tensor  # B×k
    dropped_spans: Tensor  # B: how many more were above the threshold

    def in_characters(self, offset_mapping: Tensor) -> "Decoded":
        characters = offset_mapping.gather(1, self.spans[..., 1:].clamp_min(0))
        spans = torch.cat([self.spans[..., :1], characters], dim=-1)
        return self._replace(spans=spans.masked_fill(self.spans == PADDING, PADDING))

    def widened(self, width: int) -> "Decoded":
        missing = width - self.spans.shape[1]
        spans = pad(self.spans, (0, 0, 0, missing), value=PADDING)
        return self._replace(spans=spans, span_logits=pad(self.span_logits, (0, missing), value=PADDING))


def dense_decode(logits: Tensor, thresholds: Tensor) -> Tensor:
    """Rows of (text, type, first token, last token) from a whole grid. It is the oracle for `tiled_decode`."""
    return ((logits > thresholds[:, None, None]) & (logits > MASKED)).nonzero()


@torch.compiler.disable  # The shapes depend on the data.
@torch.no_grad()
def tiled_decode(scores: SpanScores, candidates: Candidates, thresholds: Tensor, limits: Tensor) -> Decoded:
    """Find the spans whose logit is above its threshold (T, or B×T), keeping each text's best `limits` (B)."""
    batch_size, num_types, length = scores.end_bias.shape
    thresholds = thresholds.clamp_min(MASKED / 2)[..., None]
    starts = _promising_starts(scores, candidates, thresholds)

    text = torch.arange(batch_size, device=starts.device)[:, None, None, None]
    kind = torch.arange(num_types, device=starts.device)[:, None, None]
    end = torch.arange(length, device=starts.device)
    best = scores.query.new_empty(batch_size, 0)
    cells = starts.new_empty(batch_size, 0)
    found = starts.new_zeros(batch_size)
    for chunk in starts.split(max(1, tile_cells(starts.device) // scores.end_bias.numel()), dim=-1):
        logits, start = _score_rows(scores, chunk), chunk[..., None]  # B×T×r×n
        passes = (logits > thresholds[..., None]) & candidates.contain(text, start, end)
        found += passes.flatten(1).sum(1)
        best = torch.cat([best, logits.where(passes, -torch.inf).flatten(1)], dim=1)
        cells = torch.cat([cells, ((kind * length + start) * length + end).flatten(1)], dim=1)
        best, order = best.topk(min(best.shape[1], MAX_SPANS_PER_TOKEN * length), sorted=False)
        cells = cells.gather(1, order)

    kept = found.minimum(limits)
    best, order = best.topk(max(1, int(kept.max())))
    cells = cells.gather(1, order)
    spans = torch.stack([cells // length**2, cells // length % length, cells % length], dim=-1)
    unused = torch.arange(best.shape[1], device=best.device) >= kept[:, None]
    return Decoded(spans.masked_fill(unused[..., None], PADDING), best.masked_fill(unused, PADDING), found - kept)


def _promising_starts(scores: SpanScores, candidates: Candidates, thresholds: Tensor) -> Tensor:
    """B×T×r start tokens that include all whose best span passes. Entities are rare, so r is small."""
    best = torch.empty_like(scores.end_bias, memory_format=torch.contiguous_format)
    for tile, products in walk(scores.query, scores.key, candidates, layers=best.shape[1]):
        logits = products + scores.end_bias[tile.at_ends][:, :, None] if scores.is_shared else products
        best[tile.at_starts] = logits.amax(-1)
    best += scores.start_bias
    if best.isnan().any():
        raise FloatingPointError(NAN_SCORES)
    count = (best > thresholds - _ROUNDING).sum(-1).max()
    return best.topk(max(1, int(count)), sorted=False).indices


def _score_rows(scores: SpanScores, starts: Tensor) -> Tensor:
    """The B×T×r×n scores of all spans that begin at `starts`."""
    batch_size, groups, length, size = scores.key.shape
    query = scores.query.gather(2, starts.reshape(batch_size, groups, -1, 1).expand(-1, -1, -1, size))
    products = (query @ scores.key.mT).view(*starts.shape, length)
    return products + scores.start_bias.gather(2, starts)[..., None] + scores.end_bias[:, :, None]
