"""Exact-match scores for the stock `Trainer`."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import Any

import datasets
import evaluate
import numpy as np
from transformers import EvalPrediction, PreTrainedConfig
from transformers.utils import logging

from modeling_globalpointer.answers.candidates import SpanTable
from modeling_globalpointer.answers.relations import Relation, links_of, relate
from modeling_globalpointer.answers.selection import select
from modeling_globalpointer.text.arrays import take
from modeling_globalpointer.text.settings import Settings
from modeling_globalpointer.text.spans import PADDING, Scored, Span, sigmoid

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
    `f1_BRAND` and so on. The config's `overlap` is applied within each window, with "flat" in place of "cover".
    With relations it adds `relation_f1` and so on, which count a relation as missed if its ends belong to different
    windows, and `joint_f1`, the mean of both F1s.
    """

    def __init__(self, config: PreTrainedConfig) -> None:
        self.config = config
        self._measured: list[tuple[list[float], dict[str, Any]]] = []

    def __call__(self, evaluation: EvalPrediction) -> dict[str, float]:
        scores = self.scores(evaluation)
        self._measured.append(([scores[rate] for rate in RATES], _deciding_settings(self.config)))
        overall = {name: scores[name] for rate in RATES for name in (rate, f"macro_{rate}")}
        if relations := scores.get("relations"):
            overall |= {f"relation_{rate}": relations[rate] for rate in RATES}
            overall["joint_f1"] = (scores["f1"] + relations["f1"]) / 2
        return overall | {f"{rate}_{label}": row[rate] for label, row in scores["per_type"].items() for rate in RATES}

    def holds_for(self, config: PreTrainedConfig, rates: Sequence[float]) -> bool:
        """Whether it measured this precision, recall and F1 with the settings that the config has now."""
        return (list(rates), _deciding_settings(config)) in self._measured

    def scores(self, evaluation: EvalPrediction) -> dict[str, Any]:
        """The same scores with their counts, nested as `evaluate` returns them."""
        spans, logits, dropped = evaluation.predictions[:3]
        if dropped.any():
            logger.warning(f"Left out {dropped.sum():,} low-scoring spans of windows with many more spans than tokens.")
        overlap = "flat" if self.config.overlap == "cover" else self.config.overlap
        thresholds, used = np.array(list(self.config.thresholds().values())), spans[..., 0] != PADDING
        table = SpanTable._make([used.nonzero()[0], *spans[used].T, sigmoid(logits[used])])
        end_to_end = table.moved(np.arange(len(spans)) * (table.end.max(initial=0) + 1))
        table, chosen = take(table, select(end_to_end, thresholds[table.type], overlap, ())), [Scored() for _ in spans]
        for window, kind, start, end, score in zip(*map(np.ndarray.tolist, table), strict=True):
            chosen[window][Span(start, end, self.config.id2label[kind])] = score
        predicted = [[span._asdict() for span in spans] for spans in chosen]
        entities = (rows[(rows[:, 3:] == PADDING).all(1), :3] for rows in evaluation.label_ids)
        gold = [[span._asdict() for span in self._spans(rows)] for rows in entities]
        # In memory, as the processes of one run would otherwise contend for a cache file.
        result = SpanF1(keep_in_memory=True).compute(predictions=predicted, references=gold)
        return result | ({"relations": self._relation_scores(chosen, evaluation)} if self.config.relation_types else {})

    def _relation_scores(self, chosen: list[Scored], evaluation: EvalPrediction) -> dict[str, Any]:
        config, tally = self.config, Tally()
        names = [*config.relation_labels, UNKNOWN_TYPE]
        for spans, rows, logits, gold in zip(chosen, *evaluation.predictions[3:5], evaluation.label_ids, strict=True):
            used, gold = rows[:, 0] != PADDING, gold[gold[:, 3] != PADDING]
            found = relate(
                spans, [links_of(rows[used], logits[used], names)], config.relation_types, config.relation_threshold
            )
            ends = self._spans(gold[:, :3]), self._spans(gold[:, 4:])
            tally.add(found.keys(), map(Relation, *ends, (names[label] for label in gold[:, 3])))
        return tally.scores()

    def _spans(self, rows: np.ndarray) -> list[Span]:
        names, used = self.config.id2label, rows[rows[:, 0] != PADDING].tolist()
        return [Span(start, end, names.get(kind, UNKNOWN_TYPE)) for kind, start, end in used]


def _deciding_settings(config: PreTrainedConfig) -> dict[str, Any]:
    names = {field.name for field in fields(Settings)} - {"calibration", "format_version"}
    return copy.deepcopy({name: getattr(config, name) for name in names})
