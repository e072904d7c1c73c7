"""Fitting a model's calibration on held-out texts, and noting what is usual for them."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from modeling_globalpointer.answers.confidence import Evidence, Features, evidence_of
from modeling_globalpointer.text.markets import MAX_MARKETS
from modeling_globalpointer.text.settings import ENTITY_WEIGHTS, TEXT_WEIGHTS, Settings
from modeling_globalpointer.text.spans import Scored, sigmoid

from ..analysis.verdicts import Judged
from ..core.document import is_annotated

logger = logging.getLogger(__name__)

NOT_CARRIED = (
    "The calibration does not hold for the new model, which therefore gives no probability or confidence. "
    "Run `globalpointer tune` on it to fit one."
)
LEAST_TEXTS, TEXTS_FOR_OWN_WEIGHTS = 20, 100

_NEWTON_STEPS, _RIDGE = 25, 1.0

Answered = tuple[Judged, str, Scored]  # A text with all its faint spans, its market, and the spans that were chosen.


class _Sample(NamedTuple):
    evidence: Evidence
    are_right: list[bool]  # Its entities.
    is_right: bool  # Its whole answer.


def calibrate(settings: Settings, overlap: str, texts: Iterable[Answered]) -> dict[str, Any] | None:
    """For the thresholds of `settings`. It is `None` if the texts are too few."""
    markets = _samples(settings, texts)
    samples = [sample for own in markets.values() for sample in own]
    if len(samples) < LEAST_TEXTS:
        logger.warning(
            f"A calibration needs {LEAST_TEXTS} texts that are labelled for all types, and there are {len(samples)}. "
            "The model will give no probability or confidence."
        )
        return None
    overall, fits = _weights(samples), _still_holding(settings, markets.keys())
    for name in sorted(filter(None, markets), key=lambda name: -len(markets[name]))[:MAX_MARKETS]:
        if len(own := markets[name]) >= LEAST_TEXTS:
            fits[name] = _with_usual(_weights(own) if len(own) >= TEXTS_FOR_OWN_WEIGHTS else overall, own)
    if lacking := [name for name in settings.markets or () if name not in fits]:
        logger.warning(f"These markets have too few texts here, and take the others' calibration: {lacking!r:.300}.")
    return {"overlap": overlap, "overall": _with_usual(overall, samples), "markets": fits}


def _samples(settings: Settings, texts: Iterable[Answered]) -> dict[str, list[_Sample]]:
    """By market. Only a text that is wholly labelled can tell whether an answer is wholly right."""
    overall, own, markets = settings.thresholds(), settings.market_thresholds(), defaultdict(list)
    for (document, gold, candidates, *_), market, chosen in texts:
        wanted = {label for label, threshold in own.get(market, overall).items() if threshold < 1}
        if not document.get("incomplete") and all(is_annotated(document, label) for label in wanted):
            right = set(gold)
            sample = _Sample(
                evidence_of(chosen, candidates), [span in right for span in chosen], chosen.keys() == right
            )
            markets[market].append(sample)
    return markets


def _still_holding(settings: Settings, tuned: Iterable[str]) -> dict[str, Any]:
    """The earlier fits of the markets that the data lacks, and whose thresholds have therefore stayed."""
    earlier = settings.calibration["markets"] if settings.calibration else {}
    stayed = {name for name, own in (settings.markets or {}).items() if "threshold" in own}.difference(tuned)
    return {name: fit for name, fit in earlier.items() if name in stayed}


def _weights(samples: Sequence[_Sample]) -> dict[str, list[float]]:
    entities = [features for sample in samples for features in sample.evidence.entities]
    for_entities = _regression(entities, [right for sample in samples for right in sample.are_right], ENTITY_WEIGHTS)
    texts = [evidence.text_features(evidence.probabilities(for_entities)) for evidence, _, _ in samples]
    for_texts = _regression(texts, [sample.is_right for sample in samples], TEXT_WEIGHTS)
    return {"entity_weights": for_entities, "text_weights": for_texts}


def _regression(rows: Sequence[Features], are_right: Sequence[bool], width: int) -> list[float]:
    """By Newton's method. The ridge keeps the weights finite where all answers are right."""
    features, targets, weights = np.reshape(rows, (-1, width)), np.array(are_right, float), np.zeros(width)
    for _ in range(_NEWTON_STEPS):
        chances = sigmoid(features @ weights)
        slope = features.T @ (chances - targets) + _RIDGE * weights
        curvature = (features.T * chances * (1 - chances)) @ features + _RIDGE * np.eye(width)
        weights -= np.linalg.solve(curvature, slope)
    return weights.round(5).tolist()


def _with_usual(weights: Mapping[str, list[float]], samples: Sequence[_Sample]) -> dict[str, Any]:
    """With the mean and the standard deviation of the texts' confidence, and of their numbers of entities."""
    figures: dict[str, list[float]] = {"confidence": [], "entities": []}
    for evidence, _, _ in samples:
        probabilities = evidence.probabilities(weights["entity_weights"])
        figures["confidence"].append(evidence.confidence(weights["text_weights"], probabilities))
        figures["entities"].append(len(probabilities))
    usual = {name: np.round([np.mean(values), np.std(values)], 4).tolist() for name, values in figures.items()}
    return {**weights, "texts": len(samples), "usual": usual}
