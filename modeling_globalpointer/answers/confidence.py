"""From scores to chances: that an entity is right, and that a text's whole answer is. Each is a logistic regression."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate
from operator import mul
from typing import Any, NamedTuple

from ..text.spans import Scored

FAINTEST_RIVAL = 0.02  # A span that scores more than this was nearly chosen.

_SUREST = 0.9999  # Scores nearer to 0 or 1 differ by little but rounding.

Features = tuple[float, ...]
# The `overlap` that it holds for, a fit `overall`, and a fit for each of any `markets`.
Calibration = Mapping[str, Any]


class Evidence(NamedTuple):
    """What the scores say about an answer."""

    entities: list[Features]  # For each entity: 1, its logit, and the logarithm of the scores of its rivals.
    doubt: float  # The negative logarithm of the chance, by the scores, that each span was rightly taken or left.

    def probabilities(self, weights: Sequence[float]) -> list[float]:
        return [chance(weights, features) for features in self.entities]

    def text_features(self, probabilities: Collection[float]) -> Features:
        all_right = sum(map(math.log, probabilities))
        return 1, all_right, math.log(self.doubt + FAINTEST_RIVAL), math.log1p(len(probabilities))

    def confidence(self, weights: Sequence[float], probabilities: Collection[float]) -> float:
        """The whole answer cannot be right more often than any part of it."""
        return min([chance(weights, self.text_features(probabilities)), *probabilities])


def evidence_of(chosen: Scored, candidates: Scored) -> Evidence:
    """An entity's rivals are the spans that overlap it and were nearly chosen."""
    rivals = [(span, score) for span, score in candidates.items() if score > FAINTEST_RIVAL and span not in chosen]
    doubt = -sum([math.log(1 - min(score, _SUREST)) for _, score in rivals])
    starts, started = _running_sums([(span.start, score) for span, score in rivals])
    ends, ended = _running_sums([(span.end, score) for span, score in rivals])
    entities: list[Features] = []
    for (start, end, _), score in chosen.items():
        score = max(1 - _SUREST, min(score, _SUREST))
        rivalry = started[bisect_left(starts, end)] - ended[bisect_right(ends, start)]
        entities.append((1, math.log(score / (1 - score)), math.log(rivalry + FAINTEST_RIVAL)))
        doubt -= math.log(score)
    return Evidence(entities, doubt)


def _running_sums(scores: list[tuple[int, float]]) -> tuple[list[int], list[float]]:
    """The places in order, and the sum of the scores before each."""
    scores.sort()
    return [place for place, _ in scores], list(accumulate([score for _, score in scores], initial=0))


def chance(weights: Sequence[float], features: Features) -> float:
    return 1 / (1 + math.exp(min(-sum(map(mul, weights, features)), 700)))


def fit_for(calibration: Calibration, market: str) -> Mapping[str, Any]:
    return calibration["markets"].get(market) or calibration["overall"]
