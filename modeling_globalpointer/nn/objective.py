"""A batch's scores, its gold, and the loss between them."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .loss import tiled_loss
from .relations import link_loss
from .scores import Candidates, SpanScores


class Scores(NamedTuple):
    encoded: Any  # The encoder's output.
    states: Tensor  # What the heads read.
    spans: SpanScores
    links: SpanScores | None
    memory: Tensor | None  # For the next window.


class Gold(NamedTuple):
    spans: Tensor
    candidates: Candidates
    annotated_types: Tensor | None
    relations: Tensor | None
    linkable: Tensor

    def loss(self, scores: Scores, margin: float = 0) -> Tensor:
        with torch.autocast(self.spans.device.type, enabled=False):
            loss = self.mean(tiled_loss(scores.spans, self.spans, self.candidates, margin))
        if scores.links and self.relations is not None:
            loss = loss + link_loss(scores.links, self.relations, self.linkable).mean()
        return loss

    def mean(self, losses: Tensor) -> Tensor:
        """Of B×T losses, in which a type that a text was not labelled for counts as 0."""
        return (losses if self.annotated_types is None else losses * self.annotated_types).mean()
