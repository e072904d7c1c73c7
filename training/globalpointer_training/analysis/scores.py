"""Exact-match scores on character spans."""

from collections import Counter
from collections.abc import Iterable
from statistics import fmean
from typing import Any

from modeling_globalpointer.answers.relations import Relation
from modeling_globalpointer.text.spans import Span

RATES = ("precision", "recall", "f1")


class Tally:
    """Counts of gold, predicted and correct spans or relations per label, gathered one text at a time."""

    def __init__(self) -> None:
        self.gold: Counter[str] = Counter()
        self.predicted: Counter[str] = Counter()
        self.correct: Counter[str] = Counter()

    def add(self, predicted: Iterable[Span | Relation], gold: Iterable[Span | Relation]) -> None:
        found, wanted = Counter(predicted), Counter(gold)
        for counts, spans in ((self.predicted, found), (self.gold, wanted), (self.correct, found & wanted)):
            counts.update(label for _, _, label in spans.elements())

    def scores(self) -> dict[str, Any]:
        """Micro scores, their macro means over the types that occur, and `per_type`."""
        per_type = {
            label: rates_of(self.correct[label], self.predicted[label], self.gold[label])
            for label in sorted(self.gold | self.predicted)
        }
        macro = {f"macro_{rate}": fmean([row[rate] for row in per_type.values()] or [0]) for rate in RATES}
        return (
            rates_of(self.correct.total(), self.predicted.total(), self.gold.total()) | macro | {"per_type": per_type}
        )


def rates_of(correct: int, predicted: int, gold: int) -> dict[str, Any]:
    return {
        "precision": correct / max(predicted, 1),
        "recall": correct / max(gold, 1),
        "f1": 2 * correct / max(predicted + gold, 1),
        "gold": gold,
        "predicted": predicted,
        "correct": correct,
    }
