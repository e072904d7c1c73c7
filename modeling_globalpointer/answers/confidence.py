"""From scores to chances: that an entity is right, and that a text's whole answer is. Each is a logistic regression."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..text.arrays import sums_before, take
from ..text.spans import logits_of, sigmoid
from .candidates import SpanTable

FAINTEST_RIVAL = 0.02  # A span that scores more than this was nearly chosen.

_SUREST = 0.9999  # Scores nearer to 0 or 1 differ by little but rounding.

# The `overlap` that it holds for, a fit `overall`, and a fit for each of any `markets`.
Calibration = Mapping[str, Any]


class Evidence(NamedTuple):
    """What the scores say about the answers of a block. Weights are one row for all, or one for each text."""

    text: np.ndarray  # Of each entity.
    features: np.ndarray  # For each entity: 1, its logit, and the logarithm of the scores of its rivals.
    doubt: np.ndarray  # For each text: −log of the chance, by the scores, that each span was rightly taken or left.

    def probabilities(self, weights: Any) -> np.ndarray:
        per_text = np.broadcast_to(weights, (len(self.doubt), self.features.shape[1]))
        return sigmoid(np.vecdot(self.features, per_text[self.text]))

    def text_features(self, probabilities: np.ndarray) -> np.ndarray:
        texts = len(self.doubt)
        all_right, counts = (np.bincount(self.text, each, texts) for each in (np.log(probabilities), None))
        return np.column_stack([np.ones(texts), all_right, np.log(self.doubt + FAINTEST_RIVAL), np.log1p(counts)])

    def confidence(self, weights: Any, probabilities: np.ndarray) -> np.ndarray:
        """A whole answer cannot be right more often than any part of it."""
        confidence = sigmoid(np.vecdot(self.text_features(probabilities), weights))
        np.minimum.at(confidence, self.text, probabilities)
        return confidence


def evidence_of(candidates: SpanTable, chosen: np.ndarray, texts: int) -> Evidence:
    """An entity's rivals are the spans that overlap it and were nearly chosen. The texts are laid end to end."""
    is_rival = candidates.score > FAINTEST_RIVAL
    is_rival[chosen] = False
    entities, rivals = take(candidates, chosen), take(candidates, is_rival)

    def rivalry(edges: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The sum of the rivals' scores whose edges lie before each place."""
        order = edges.argsort()
        return sums_before(rivals.score[order])[edges[order].searchsorted(places)]

    around = rivalry(rivals.start, entities.end) - rivalry(rivals.end, entities.start + 1)
    scores = entities.score.clip(1 - _SUREST, _SUREST)
    features = np.column_stack([np.ones(len(scores)), logits_of(scores), np.log(around + FAINTEST_RIVAL)])
    taken = np.bincount(entities.text, np.log(scores), texts)
    left = np.bincount(rivals.text, np.log1p(-np.minimum(rivals.score, _SUREST)), texts)
    return Evidence(entities.text, features, -taken - left)


def fit_for(calibration: Calibration, market: str) -> Mapping[str, Any]:
    return calibration["markets"].get(market) or calibration["overall"]
