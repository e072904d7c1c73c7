"""A model's scores on annotated documents, and where its errors lie."""

import json
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from .comparison import ERRORS, Judged, compare, judge
from .errors import InputError
from .formats.reading import Document, DocumentReader
from .metrics import Tally
from .prediction import Model
from .statistics import nesting_depths

RESAMPLES = 1000

_LENGTHS = {2: "1-2", 5: "3-5", 10: "6-10", 20: "11-20", 40: "21-40", float("inf"): "41+"}
_NO_GROUP = "(none)"


def evaluate(model: Model, data: Any, *, by: str | None = None, **reading: Any) -> dict[str, Any]:
    """Exact-match `precision`, `recall` and `f1` from 0 to 1, with `per_type`. The manual lists the other keys.

    Args:
        model: A model's folder or name, a pipeline from `load_pipeline`, or a file of any system's predictions.
        data: Any source that `read_documents` takes.
        by: A key of the documents, such as "market" or "meta.language", whose values are scored apart.
        reading: The options of `read_documents`. The default split is "test".
    """
    reader = DocumentReader(data, **reading, default_splits=("test",))
    overall, analysis = Tally(), _Analysis()
    groups: dict[str, Tally] = defaultdict(Tally)
    for judged in compare(model, reader):
        overall.add(judged.predicted.keys(), judged.gold)
        analysis.add(judged)
        if by:
            groups[_group(judged.document, by)].add(judged.predicted.keys(), judged.gold)
    if not overall.gold:
        raise InputError(f"{reader.name} holds no entities, so there is nothing to score.")
    if list(groups) == [_NO_GROUP]:
        raise InputError(f"No document of {reader.name} has the key {by!r}.")
    per_group = {"by": {name: groups[name].scores() for name in sorted(groups)}} if by else {}
    return overall.scores() | analysis.report() | per_group


def _group(document: Document, key: str) -> str:
    value: Any = document
    for part in [key] if key in document else key.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    if value is None:
        return _NO_GROUP
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


class _Analysis:
    def __init__(self) -> None:
        self._errors: Counter[str] = Counter()
        self._confusion: dict[str, Counter[str]] = defaultdict(Counter)
        self._by_length: dict[str, Counter[bool]] = {name: Counter() for name in _LENGTHS.values()}
        self._by_depth: dict[int, Counter[bool]] = defaultdict(Counter)
        self._outcomes: Counter[tuple[int, int]] = Counter()  # Documents by their correct and their total entities.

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
            "f1_interval": self._bootstrap(),
            "errors": {kind: self._errors[kind] for kind in ERRORS},
            "confusion": {label: dict(row.most_common()) for label, row in sorted(self._confusion.items())},
            "recall_by_length": {name: _recall(hits) for name, hits in self._by_length.items() if hits},
            "recall_by_depth": {str(depth): _recall(hits) for depth, hits in sorted(self._by_depth.items())},
            "nested": _recall(sum((hits for depth, hits in self._by_depth.items() if depth), Counter())),
        }

    def _bootstrap(self) -> list[float]:
        """The middle 95% of F1 when documents are drawn again. Only their counts matter, so those are drawn."""
        outcomes, counts = (np.array(column) for column in zip(*sorted(self._outcomes.items()), strict=True))
        correct, total = (
            np.random.default_rng(0).multinomial(counts.sum(), counts / counts.sum(), RESAMPLES) @ outcomes
        ).T
        return np.quantile(2 * correct / total.clip(1), [0.025, 0.975]).tolist()


def _recall(hits: Counter[bool]) -> dict[str, Any]:
    return {"recall": hits[True] / max(1, hits.total()), "gold": hits.total(), "correct": hits[True]}
