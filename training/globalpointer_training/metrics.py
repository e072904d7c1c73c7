"""Exact-match scores on character spans."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import datasets
import evaluate
import numpy as np
from transformers import EvalPrediction, PreTrainedConfig
from transformers.utils import logging

from modeling_globalpointer.configuration import threshold_per_type
from modeling_globalpointer.selection import select
from modeling_globalpointer.spans import PADDING

logger = logging.get_logger(__name__)

Span = tuple[int, int, str]  # start, end, label

RATES = ("precision", "recall", "f1")
UNKNOWN_TYPE = "(unknown)"


class Tally:
    """Counts of gold, predicted and correct spans per type, gathered one text at a time."""

    def __init__(self) -> None:
        self.gold: Counter[str] = Counter()
        self.predicted: Counter[str] = Counter()
        self.correct: Counter[str] = Counter()

    def add(self, predicted: Iterable[Span], gold: Iterable[Span]) -> None:
        found, wanted = Counter(predicted), Counter(gold)
        for counts, spans in ((self.predicted, found), (self.gold, wanted), (self.correct, found & wanted)):
            counts.update(label for _, _, label in spans.elements())

    def scores(self) -> dict[str, Any]:
        """Micro scores, their macro means over the types that occur, and `per_type`."""
        per_type = {
            label: _rates(self.correct[label], self.predicted[label], self.gold[label])
            for label in sorted(self.gold | self.predicted)
        }
        macro = {f"macro_{rate}": fmean([row[rate] for row in per_type.values()] or [0]) for rate in RATES}
        return _rates(self.correct.total(), self.predicted.total(), self.gold.total()) | macro | {"per_type": per_type}


def _rates(correct: int, predicted: int, gold: int) -> dict[str, Any]:
    return {
        "precision": correct / max(predicted, 1),
        "recall": correct / max(gold, 1),
        "f1": 2 * correct / max(predicted + gold, 1),
        "gold": gold,
        "predicted": predicted,
        "correct": correct,
    }


class SpanF1(evaluate.Metric):
    """Precision, recall and F1 of entities, given a list of {"start", "end", "label"} for each text."""

    def _info(self) -> evaluate.MetricInfo:
        offset = datasets.Value("int64")
        spans = datasets.List({"start": offset, "end": offset, "label": datasets.Value("string")})
        features = datasets.Features({"predictions": spans, "references": spans})
        return evaluate.MetricInfo(description=self.__doc__, citation="", features=features)

    def _compute(self, predictions: Iterable[Any], references: Iterable[Any]) -> dict[str, Any]:
        tally = Tally()
        for pair in zip(predictions, references, strict=True):
            tally.add(*([(span["start"], span["end"], span["label"]) for span in spans] for spans in pair))
        return tally.scores()


class SpanMetrics:
    """`compute_metrics` for the stock `Trainer`.

    It gives `precision`, `recall` and `f1`, their means over types as `macro_f1` and so on, and each type's as
    `f1_BRAND` and so on. The config's `overlap` is applied within each window.
    """

    def __init__(self, config: PreTrainedConfig) -> None:
        self.config = config

    def __call__(self, evaluation: EvalPrediction) -> dict[str, float]:
        scores = self.scores(evaluation)
        overall = {name: scores[name] for rate in RATES for name in (rate, f"macro_{rate}")}
        return overall | {f"{rate}_{label}": row[rate] for label, row in scores["per_type"].items() for rate in RATES}

    def scores(self, evaluation: EvalPrediction) -> dict[str, Any]:
        """The same scores with their counts, nested as `evaluate` returns them."""
        spans, logits, dropped = evaluation.predictions[:3]
        if dropped.any():
            logger.warning(f"Left out {dropped.sum():,} low-scoring spans of windows with many more spans than tokens.")
        # In memory, as the processes of one run would otherwise contend for a cache file.
        metric = SpanF1(keep_in_memory=True)
        predicted = [self._selected(*window) for window in zip(spans, logits, strict=True)]
        gold = [rows[rows[:, 0] != PADDING].tolist() for rows in evaluation.label_ids]
        return metric.compute(predictions=list(map(self._named, predicted)), references=list(map(self._named, gold)))

    def _selected(self, rows: np.ndarray, logits: np.ndarray) -> Sequence[Sequence[Any]]:
        used = rows[:, 0] != PADDING
        if self.config.overlap == "all":
            return rows[used].tolist()
        scores = 0.5 + np.tanh(logits[used].astype(np.float64) / 2) / 2
        spans = [
            (kind, start, end, score) for (kind, start, end), score in zip(rows[used].tolist(), scores, strict=True)
        ]
        return select(spans, threshold_per_type(self.config.threshold, self.config.id2label), self.config.overlap)

    def _named(self, rows: Sequence[Sequence[Any]]) -> list[dict[str, Any]]:
        names = self.config.id2label
        return [{"start": start, "end": end, "label": names.get(kind, UNKNOWN_TYPE)} for kind, start, end, *_ in rows]
