"""Exact-match scores for the stock `Trainer`."""

from collections.abc import Iterable
from typing import Any

import datasets
import evaluate
import numpy as np
from transformers import EvalPrediction, PreTrainedConfig
from transformers.utils import logging

from modeling_globalpointer.predictor import sigmoid
from modeling_globalpointer.selection import select
from modeling_globalpointer.spans import PADDING, Span

from ..analysis.scores import RATES, Tally

logger = logging.get_logger(__name__)

UNKNOWN_TYPE = "(unknown)"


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
            tally.add(*([Span(span["start"], span["end"], span["label"]) for span in spans] for spans in pair))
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
        thresholds, predicted = self.config.thresholds(), []
        for rows, scores in zip(spans, sigmoid(logits), strict=True):
            scored = dict(zip(self._spans(rows), scores[rows[:, 0] != PADDING].tolist(), strict=True))
            predicted.append([span._asdict() for span in select(scored, thresholds, self.config.overlap)])
        gold = [[span._asdict() for span in self._spans(rows)] for rows in evaluation.label_ids]
        # In memory, as the processes of one run would otherwise contend for a cache file.
        return SpanF1(keep_in_memory=True).compute(predictions=predicted, references=gold)

    def _spans(self, rows: np.ndarray) -> list[Span]:
        names, used = self.config.id2label, rows[rows[:, 0] != PADDING].tolist()
        return [Span(start, end, names.get(kind, UNKNOWN_TYPE)) for kind, start, end in used]
