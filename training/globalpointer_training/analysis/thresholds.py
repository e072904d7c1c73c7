"""The choice of thresholds. One moves from where it is only as far as held-out texts bear out."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from statistics import median_low, multimode
from typing import NamedTuple

import numpy as np

from modeling_globalpointer.text.spans import Span

logger = logging.getLogger(__name__)

# Even steps of the logit, as a high precision may need a threshold very near 1.
CANDIDATES = (1 / (1 + np.exp(-np.arange(-16, 41) / 4))).round(6).tolist()
ENOUGH_ENTITIES = 100  # With fewer, a type or a market gets no threshold of its own.
STANDARD_ERRORS = 2  # A gain that is smaller than this many may be chance.

_ALL_TYPES = None


class Aim(NamedTuple):
    per_type: bool = False
    min_precision: float | None = None  # Without it, the aim is F1.


class Sweep:
    """Each text's counts at each threshold: the `CANDIDATES`, and those that are `in_use`.

    Args:
        gold: Each text's labelled entities.
        chosen_at: Gives each text's predicted ones at a threshold.
    """

    def __init__(
        self,
        gold: Sequence[Collection[Span]],
        chosen_at: Callable[[float], Iterable[Collection[Span]]],
        in_use: Iterable[float],
    ) -> None:
        self.values = sorted({*CANDIDATES, *in_use})
        # For a text and a type: rows of the correct, the predicted and the gold entities, with a column for each value.
        self._counts: list[dict[str | None, np.ndarray]] = [
            defaultdict(lambda: np.zeros((3, len(self.values)), np.int32)) for _ in gold
        ]
        wanted = list(map(set, gold))
        for column, value in enumerate(self.values):
            for counts, right, chosen in zip(self._counts, wanted, chosen_at(value), strict=True):
                for span in chosen:
                    counts[span.label][0, column] += span in right
                    counts[span.label][1, column] += 1
        for counts, right in zip(self._counts, wanted, strict=True):
            for span in right:
                counts[span.label][2] += 1
            counts[_ALL_TYPES] += sum(counts.values())

    def best_precision(self) -> float:
        correct, predicted, _ = np.sum([counts[_ALL_TYPES] for counts in self._counts], axis=0)
        return float((correct / predicted.clip(1)).max())

    def threshold(self, texts: Iterable[int], now: Mapping[str, float], aim: Aim) -> float | dict[str, float] | None:
        """For the texts with these numbers, whose types `now` have these thresholds. `None` if none meets the aim."""
        by_type = defaultdict(list)
        for number in texts:
            for label, counts in self._counts[number].items():
                by_type[label].append(counts)
        correct, predicted, gold = np.sum(by_type[_ALL_TYPES], axis=0)
        # A prediction raises F1 if it is right with a chance above half of that F1.
        cost = (correct / (predicted + gold).clip(1)).max()

        def moved(label: str | None, start: float) -> float | None:
            correct, predicted, _ = np.stack(by_type[label], axis=1)
            if aim.min_precision is None:
                return self.values[_for_f1(correct - cost * predicted, self.values.index(start))]
            column = _for_precision(correct, predicted, self.values.index(start), aim.min_precision)
            return None if column is None else self.values[column]

        shared = median_low(multimode(now.values()))
        overall = moved(_ALL_TYPES, shared)
        if overall is None or not aim.per_type:
            return overall
        thresholds = {label: overall if value == shared else value for label, value in now.items()}
        for label, start in thresholds.items():
            entities = sum(counts[2, 0] for counts in by_type[label])
            if entities >= (ENOUGH_ENTITIES if now[label] == shared else 1):
                if (own := moved(label, start)) is None:
                    logger.warning(
                        f"No threshold gives {label!r} a precision of {aim.min_precision}, so it takes the overall one."
                    )
                thresholds[label] = overall if own is None else own
        return thresholds


def _is_positive(per_text: np.ndarray, standard_errors: float = STANDARD_ERRORS) -> np.ndarray:
    """Whether each column's sum is more than chance would give if its mean were 0."""
    return per_text.sum(0) > standard_errors * np.sqrt(np.square(per_text).sum(0)) + 1e-9


def _for_f1(worth: np.ndarray, start: int) -> int:
    """It stays unless some column is better beyond chance. Then it stops within one standard error of the best."""
    if not _is_positive(worth - worth[:, [start]]).any():
        return start
    falls_short = _is_positive(worth[:, [worth.sum(0).argmax()]] - worth, standard_errors=1)
    return min(np.flatnonzero(~falls_short).tolist(), key=lambda column: abs(column - start))


def _for_precision(correct: np.ndarray, predicted: np.ndarray, start: int, precision: float) -> int | None:
    """The nearest column that has the precision, or one with more recall that has it beyond chance."""
    found = correct.sum(0)
    allowed = np.flatnonzero(found / predicted.sum(0).clip(1) >= precision).tolist()
    if not allowed:
        return None
    nearest = min(allowed, key=lambda column: abs(column - start))
    is_sure = _is_positive(correct - precision * predicted)
    choices = (column for column in allowed if column == nearest or is_sure[column])
    return max(choices, key=lambda column: (found[column], -abs(column - start)))
