"""Whether a feed's answers are like those on the texts that the model was tuned on."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from modeling_globalpointer.answers.answer import Answer
from modeling_globalpointer.answers.confidence import Calibration, fit_for
from modeling_globalpointer.text.pairs import Pair

LEAST_TEXTS = 20
# A mean is far from the usual one if it differs by this many standard deviations, and by this many standard errors.
_DEVIATIONS, _STANDARD_ERRORS = 0.5, 4
# Each figure's name in a message, and the least difference that matters however alike the usual texts were.
_FIGURES = {"confidence": ("their mean confidence is", 0.05), "entities": ("their entities per text are", 0.2)}


def figures_of(answer: Answer) -> dict[str, Any]:
    return {"confidence": answer.confidence, "entities": len(answer.spans)}


def watched_market(calibration: Calibration, pair: Pair) -> str:
    """Texts of the markets that have no figures of their own count together, under no name."""
    return pair.market if pair.market in calibration["markets"] else ""


class Drift:
    def __init__(self, calibration: Calibration) -> None:
        self._calibration, self._texts = calibration, Counter[str]()
        self._sums: dict[tuple[str, str], float] = defaultdict(float)

    def add(self, answer: Answer) -> None:
        if answer.pair.text.strip():  # An empty cell says nothing about a feed's domain.
            self._texts[market := watched_market(self._calibration, answer.pair)] += 1
            for name, value in figures_of(answer).items():
                self._sums[market, name] += value

    def warnings(self) -> Iterator[str]:
        for market, count in sorted(self._texts.items()):
            if count >= LEAST_TEXTS and (differences := list(self._differences(market, count))):
                yield (
                    f"{count:,} texts{f' of the market {market!r}' * bool(market)} are unlike those that the model was "
                    f"tuned on: {', and '.join(differences)}. Check some answers, as their confidence may not hold."
                )

    def _differences(self, market: str, count: int) -> Iterator[str]:
        fit = fit_for(self._calibration, market)
        deviations = max(_DEVIATIONS, _STANDARD_ERRORS * math.sqrt(1 / count + 1 / max(fit["texts"], 1)))
        for name, (phrase, least) in _FIGURES.items():
            mean, (usual, deviation) = self._sums[market, name] / count, fit["usual"][name]
            if abs(mean - usual) > max(deviations * deviation, least):
                yield f"{phrase} {mean:.2f} where {usual:.2f} is usual"
