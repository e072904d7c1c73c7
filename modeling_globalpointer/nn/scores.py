"""The grid of span scores, held as its factors.

Shapes: B texts, T types, n tokens, d head size. G is T, or 1 when all types share their queries and keys.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from .kernels import without_autocast


class Candidates(NamedTuple):
    """The spans (i, j) that may be entities: i ≤ j, a start at i, an end at j, at most `max_length` tokens."""

    start_mask: Tensor  # B×n
    end_mask: Tensor  # B×n
    max_length: int

    @classmethod
    def within(
        cls, attended: Tensor, start_mask: Tensor | None, end_mask: Tensor | None, max_length: int | None
    ) -> "Candidates":
        starts, ends = (attended if mask is None else attended & mask.bool() for mask in (start_mask, end_mask))
        return cls(starts, ends, max_length or attended.shape[1])

    def contain(self, text: Tensor, start: Tensor, end: Tensor) -> Tensor:
        """Whether each span is a candidate. The three index tensors broadcast."""
        fits = (start <= end) & (end - start < self.max_length)
        return fits & self.start_mask[text, start] & self.end_mask[text, end]

    def grid(self) -> Tensor:
        """B×1×n×n, true at the candidates."""
        token = torch.arange(self.start_mask.shape[1], device=self.start_mask.device)
        in_band = (token[:, None] <= token) & (token < token[:, None] + self.max_length)
        return self.start_mask[:, None, :, None] & self.end_mask[:, None, None] & in_band


class Cells(NamedTuple):
    """A few distinct spans of each text, whatever their types."""

    start: Tensor  # B×m
    end: Tensor  # B×m
    used: Tensor  # B×m, false at padding


class SpanScores(NamedTuple):
    """s[t,i,j] = query[t,i] · key[t,j] + start_bias[t,i] + end_bias[t,j], all in float32.

    Types with queries and keys of their own have no biases, which the standard head fills with zeros.
    """

    query: Tensor  # B×G×n×d
    key: Tensor  # B×G×n×d
    start_bias: Tensor  # B×T×n
    end_bias: Tensor  # B×T×n

    @property
    def is_shared(self) -> bool:
        return self.query.shape[1] == 1

    def at(self, spans: Tensor) -> Tensor:
        """The B×m×T scores of B×m×2 spans, each a first and a last token."""
        text, (first, last) = torch.arange(len(spans), device=spans.device)[:, None], spans.unbind(-1)
        products = (self.query[text, :, first] * self.key[text, :, last]).sum(-1)
        return products + self.start_bias[text, :, first] + self.end_bias[text, :, last]

    def grid(self, candidates: Candidates) -> Tensor:
        """All B×T×n×n scores, with the lowest finite value outside the candidates."""
        with without_autocast(self.query.device):
            logits = self.query @ self.key.mT + self.start_bias[..., :, None] + self.end_bias[..., None, :]
        return logits.masked_fill(~candidates.grid(), torch.finfo(logits.dtype).min)
