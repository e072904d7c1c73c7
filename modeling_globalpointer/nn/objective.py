"""A batch's scores, its gold, and the loss between them."""

from typing import Any, NamedTuple

from torch import Tensor

from .kernels import without_autocast
from .loss import ranking_loss
from .relations import link_loss
from .scores import Candidates, SpanScores
from .targets import Targets


class Scores(NamedTuple):
    encoded: Any  # The encoder's output.
    states: Tensor  # What the heads read.
    spans: SpanScores
    links: SpanScores | None
    memory: Tensor | None  # For the next window.


class Gold(NamedTuple):
    spans: Targets
    candidates: Candidates
    annotated_types: Tensor | None
    incomplete: Tensor | None
    relations: Tensor | None
    linkable: Tensor

    def loss(self, scores: Scores, margin: float = 0) -> Tensor:
        with without_autocast(self.linkable.device):
            loss = self.mean(ranking_loss(scores.spans, self.spans, self.candidates, margin, self.incomplete))
        if scores.links and self.relations is not None:
            loss = loss + link_loss(scores.links, self.relations, self.linkable).mean()
        return loss

    def mean(self, losses: Tensor) -> Tensor:
        """Of B×T losses, in which a type that a text was not labelled for counts as 0."""
        return (losses if self.annotated_types is None else losses * self.annotated_types).mean()
