"""Fitting a model's calibration on held-out texts, and noting what is usual for them."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from modeling_globalpointer.answers.confidence import Evidence
from modeling_globalpointer.answers.plan import Plan
from modeling_globalpointer.answers.steps import Selection
from modeling_globalpointer.text.markets import MAX_MARKETS
from modeling_globalpointer.text.pairs import Pair
from modeling_globalpointer.text.settings import Settings
from modeling_globalpointer.text.spans import sigmoid

from ..analysis.verdicts import Judged
from ..core.document import is_annotated

logger = logging.getLogger(__name__)

NOT_CARRIED = (
    "The calibration does not hold for the new model, which therefore gives no probability or confidence. "
    "Run `globalpointer tune` on it to fit one."
)
LEAST_TEXTS, TEXTS_FOR_OWN_WEIGHTS = 20, 100

_NEWTON_STEPS, _RIDGE = 25, 1.0

Answered = tuple[Pair, Judged]  # A text with its gold and all its faint spans.


class _Sample(NamedTuple):
    evidence: Evidence
    right_entities: list[bool]
    right_answers: list[bool]


def calibrate(settings: Settings, plan: Plan, texts: Iterable[Answered]) -> dict[str, Any] | None:
    """For the thresholds of `plan`. It is `None` if the texts are too few."""
    markets = _wholly_labelled(plan, texts)
    samples = [text for own in markets.values() for text in own]
    if len(samples) < LEAST_TEXTS:
        logger.warning(
            f"A calibration needs {LEAST_TEXTS} texts that are labelled for all types, and there are {len(samples)}. "
            "The model will give no probability or confidence."
        )
        return None
    everything = _sample(plan, samples)
    overall, fits = _weights(everything), _still_holding(settings, markets.keys())
    for name in sorted(filter(None, markets), key=lambda name: -len(markets[name]))[:MAX_MARKETS]:
        if len(own := markets[name]) >= LEAST_TEXTS:
            sample = _sample(plan, own)
            fits[name] = _with_usual(_weights(sample) if len(own) >= TEXTS_FOR_OWN_WEIGHTS else overall, sample)
    if lacking := [name for name in settings.markets or () if name not in fits]:
        logger.warning(f"These markets have too few texts here, and take the others' calibration: {lacking!r:.300}.")
    return {"overlap": plan.overlap, "overall": _with_usual(overall, everything), "markets": fits}


def _wholly_labelled(plan: Plan, texts: Iterable[Answered]) -> dict[str, list[Answered]]:
    """By market. Only such a text can tell whether an answer is wholly right."""
    markets = defaultdict(list)
    for pair, text in texts:
        wanted = (label for label, threshold in plan.thresholds_in(pair.market).items() if threshold < 1)
        if not text.document.get("incomplete") and all(is_annotated(text.document, label) for label in wanted):
            markets[pair.market].append((pair, text))
    return markets


def _sample(plan: Plan, texts: Sequence[Answered]) -> _Sample:
    selection = Selection.among([pair for pair, _ in texts], [text.predicted for _, text in texts], plan)
    judged = list(zip(selection.chosen(), (set(text.gold) for _, text in texts), strict=True))
    entities = [span in gold for chosen, gold in judged for span in chosen]
    return _Sample(selection.evidence(), entities, [chosen.keys() == gold for chosen, gold in judged])


def _still_holding(settings: Settings, tuned: Iterable[str]) -> dict[str, Any]:
    """The earlier fits of the markets that the data lacks, and whose thresholds have therefore stayed."""
    earlier = settings.calibration["markets"] if settings.calibration else {}
    stayed = {name for name, own in (settings.markets or {}).items() if "threshold" in own}.difference(tuned)
    return {name: fit for name, fit in earlier.items() if name in stayed}


def _weights(sample: _Sample) -> dict[str, list[float]]:
    evidence = sample.evidence
    for_entities = _regression(evidence.features, sample.right_entities)
    for_texts = _regression(evidence.text_features(evidence.probabilities(for_entities)), sample.right_answers)
    return {"entity_weights": for_entities, "text_weights": for_texts}


def _regression(features: np.ndarray, are_right: Sequence[bool]) -> list[float]:
    """By Newton's method. The ridge keeps the weights finite where all answers are right."""
    width = features.shape[1]
    targets, weights = np.array(are_right, float), np.zeros(width)
    for _ in range(_NEWTON_STEPS):
        chances = sigmoid(features @ weights)
        slope = features.T @ (chances - targets) + _RIDGE * weights
        curvature = (features.T * chances * (1 - chances)) @ features + _RIDGE * np.eye(width)
        weights -= np.linalg.solve(curvature, slope)
    return weights.round(5).tolist()


def _with_usual(weights: Mapping[str, list[float]], sample: _Sample) -> dict[str, Any]:
    """With the mean and the standard deviation of the texts' confidence, and of their numbers of entities."""
    evidence, texts = sample.evidence, len(sample.right_answers)
    confidence = evidence.confidence(weights["text_weights"], evidence.probabilities(weights["entity_weights"]))
    figures = {"confidence": confidence, "entities": np.bincount(evidence.text, minlength=texts)}
    usual = {name: np.round([np.mean(values), np.std(values)], 4).tolist() for name, values in figures.items()}
    return {**weights, "texts": texts, "usual": usual}
