"""The grid of span scores, held as its factors.

Shapes: B texts, T types, n tokens, d head size. G is T, or 1 when all types share their queries and keys.
"""

from typing import NamedTuple

import torch
from torch import Tensor

PADDING = -100  # What Trainer pads with when it joins batches.


class Candidates(NamedTuple):
    """The spans (i, j) that may be entities: i ≤ j, a start at i, an end at j, at most `max_length` tokens."""

    start_mask: Tensor  # B×n
    end_mask: Tensor  # B×n
    max_length: int

    def contain(self, text: Tensor, start: Tensor, end: Tensor) -> Tensor:
        """Whether each span is a candidate. The three index tensors broadcast."""
        fits = (start <= end) & (end - start < self.max_length)
        return fits & self.start_mask[text, start] & self.end_mask[text, end]

    def grid(self) -> Tensor:
        """B×1×n×n, true at the candidates."""
        texts, tokens = (torch.arange(size, device=self.start_mask.device) for size in self.start_mask.shape)
        return self.contain(texts[:, None, None, None], tokens[:, None], tokens)


class SpanScores(NamedTuple):
    """s[t,i,j] = query[t,i] · key[t,j] + start_bias[t,i] + end_bias[t,j], all in float32."""

    query: Tensor  # B×G×n×d
    key: Tensor  # B×G×n×d
    start_bias: Tensor  # B×T×n
    end_bias: Tensor  # B×T×n

    def grid(self, candidates: Candidates) -> Tensor:
        """All B×T×n×n scores, with the lowest finite value outside the candidates."""
        logits = self.query @ self.key.mT + self.start_bias[..., :, None] + self.end_bias[..., None, :]
        return logits.masked_fill(~candidates.grid(), torch.finfo(logits.dtype).min)

    def at(self, text: Tensor, kind: Tensor, start: Tensor, end: Tensor) -> Tensor:
        """The scores of single spans. The four index tensors broadcast."""
        group = kind % self.query.shape[1]
        product = (self.query[text, group, start] * self.key[text, group, end]).sum(-1)
        return product + self.start_bias[text, kind, start] + self.end_bias[text, kind, end]
