"""How often whole answers are right, and whether probabilities and confidences say so."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from modeling_globalpointer.text.spans import spans_of

from .verdicts import Judged

BINS = 10
ACCURACIES = (0.9, 0.95)

Outcomes = Sequence[tuple[float, float]]  # Each chance that was given, beside whether the answer was right.


class Reliability:
    def __init__(self) -> None:
        self._texts = self._right = 0
        self._of_types: dict[str, list[tuple[float, bool]]] = defaultdict(list)
        self._of_texts: list[tuple[float, bool]] = []

    def add(self, text: Judged) -> None:
        if text.document.get("incomplete"):  # Its labels cannot tell.
            return
        gold = set(text.gold)
        self._texts += 1
        self._right += (is_right := text.predicted.keys() == gold)
        if _is_chance(text.confidence):
            self._of_texts.append((text.confidence, is_right))
        for entity in text.entities:
            if _is_chance(entity.get("probability")):
                [span] = spans_of(text.document["text"], [entity])
                if span in text.predicted:
                    self._of_types[span.label].append((entity["probability"], span in gold))

    def report(self) -> dict[str, Any]:
        report = {"wholly_right": self._right / self._texts if self._texts else None}
        if not (self._of_texts or self._of_types):
            return report
        calibration = {
            "entity_error": calibration_error([outcome for own in self._of_types.values() for outcome in own]),
            "text_error": calibration_error(self._of_texts),
            "accepted": [accepted(self._of_texts, each) for each in ACCURACIES if self._of_texts],
            "accepted_per_type": {
                label: [accepted(own, each, "entities", "probability") for each in ACCURACIES]
                for label, own in sorted(self._of_types.items())
            },
        }
        return report | {"calibration": calibration}


def _is_chance(value: Any) -> bool:
    """A file of predictions may hold anything under these keys."""
    return isinstance(value, float | int) and 0 <= value <= 1


def calibration_error(outcomes: Outcomes) -> float | None:
    """How far a chance is from the true rate in its tenth of the scale, on average."""
    if not outcomes:
        return None
    chances, are_right = np.array(outcomes).T
    bins = np.minimum(chances * BINS, BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, chances - are_right)).sum() / len(outcomes))


def accepted(outcomes: Outcomes, accuracy: float, unit: str = "texts", chance: str = "confidence") -> dict[str, Any]:
    """The most texts or entities, from the surest down, of which this share is right."""
    chances, are_right = np.array(sorted(outcomes, reverse=True)).T
    is_accurate = are_right.cumsum() / np.arange(1, len(outcomes) + 1) >= accuracy
    is_last_of_equals = np.append(chances[1:] < chances[:-1], True)
    count = int(np.flatnonzero(is_accurate & is_last_of_equals).max(initial=-1)) + 1
    least = float(chances[count - 1]) if count else None
    return {"accuracy": accuracy, unit: count, "share": count / len(outcomes), f"min_{chance}": least}
