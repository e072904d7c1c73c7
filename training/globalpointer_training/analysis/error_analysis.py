"""Where a model's errors lie, and how sure its score is."""

from collections import Counter, defaultdict
from typing import Any

from .scores import Outcomes, interval, resampled_f1
from .statistics import nesting_depths
from .verdicts import ERRORS, Judged, judge

_LENGTHS = {2: "1-2", 5: "3-5", 10: "6-10", 20: "11-20", 40: "21-40", float("inf"): "41+"}


class ErrorAnalysis:
    def __init__(self) -> None:
        self._errors: Counter[str] = Counter()
        self._confusion: dict[str, Counter[str]] = defaultdict(Counter)
        self._by_length: dict[str, Counter[bool]] = {name: Counter() for name in _LENGTHS.values()}
        self._by_depth: dict[int, Counter[bool]] = defaultdict(Counter)
        self._outcomes: Outcomes = Counter()

    def add(self, judged: Judged) -> None:
        depths, correct = nesting_depths(entity[:2] for entity in judged.gold), 0
        for kind, gold, predicted in judge(judged.gold, judged.predicted):
            self._errors[kind] += 1
            correct += kind == "correct"
            if gold and predicted and kind == "wrong_type":
                self._confusion[gold.label][predicted.label] += 1
            if gold:
                length = next(name for limit, name in _LENGTHS.items() if gold.end - gold.start <= limit)
                self._by_length[length][kind == "correct"] += 1
                self._by_depth[depths[gold[:2]]][kind == "correct"] += 1
        self._outcomes[correct, len(judged.gold) + len(judged.predicted)] += 1

    def report(self) -> dict[str, Any]:
        return {
            "f1_interval": interval(resampled_f1(self._outcomes)[0]),
            "errors": {kind: self._errors[kind] for kind in ERRORS},
            "confusion": {label: dict(row.most_common()) for label, row in sorted(self._confusion.items())},
            "recall_by_length": {name: _recall(hits) for name, hits in self._by_length.items() if hits},
            "recall_by_depth": {str(depth): _recall(hits) for depth, hits in sorted(self._by_depth.items())},
            "nested": _recall(sum((hits for depth, hits in self._by_depth.items() if depth), Counter())),
        }


def _recall(hits: Counter[bool]) -> dict[str, Any]:
    return {"recall": hits[True] / max(1, hits.total()), "gold": hits.total(), "correct": hits[True]}
