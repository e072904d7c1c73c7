"""What the stock `Trainer` predicts for windows, as scores and as each text's entities."""

import copy
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Any, NamedTuple

import datasets
import evaluate
import numpy as np
import torch
from transformers import EvalPrediction, PreTrainedConfig, Trainer

from modeling_globalpointer.answers.candidates import CandidateSpans, SpanTable
from modeling_globalpointer.answers.plan import Plan
from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.answers.relations import Link, Relation, links_of, relate
from modeling_globalpointer.answers.selection import select
from modeling_globalpointer.answers.shapes import Entity, Form
from modeling_globalpointer.answers.steps import Selection
from modeling_globalpointer.text.arrays import take
from modeling_globalpointer.text.pairs import Pair
from modeling_globalpointer.text.settings import Settings
from modeling_globalpointer.text.spans import PADDING, Scored, Span, sigmoid, spans_of
from modeling_globalpointer.text.windows import Window
from modeling_globalpointer.torch_backend import TorchBackend

from ..analysis.scores import RATES, Tally
from ..core.errors import InputError

logger = logging.getLogger(__name__)

UNKNOWN_TYPE = "(unknown)"

_Batch = tuple[list[np.ndarray], np.ndarray]  # The model's outputs, and the gold.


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


class _Row(NamedTuple):
    """What was predicted for one window, and its gold."""

    spans: Scored
    links: dict[Link, float]
    gold: list[Span]
    gold_relations: list[Relation]


class SpanMetrics:
    """`compute_metrics` for the stock `Trainer`.

    It gives `precision`, `recall` and `f1`, their means over types as `macro_f1` and so on, and each type's as
    `f1_BRAND` and so on. With relations it adds `relation_f1` and so on, and `joint_f1`, the mean of both F1s.

    These are the pipeline's scores, as far as the windows tell. The config's `overlap` is applied within each window,
    a relation between two windows counts as missed, markets have the model's own threshold, and "flat" stands in
    for "cover".
    """

    def __init__(self, config: PreTrainedConfig) -> None:
        self.config = config
        self._batches: list[_Batch] = []
        self._measured: list[tuple[list[float], dict[str, Any]]] = []

    def __call__(self, evaluation: EvalPrediction, compute_result: bool = True) -> dict[str, float]:
        """With `batch_eval_metrics`, the Trainer calls it for each batch, and asks for the result at the last."""
        self._batches += _batches_of(evaluation)
        if not compute_result:
            return {}
        batches, self._batches = self._batches, []
        scores = self.scores(EvalPrediction(*map(list, zip(*batches, strict=True))))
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
        config, rows = self.config, list(_rows_of(evaluation, self.config))
        chosen = self._chosen([row.spans for row in rows])
        predicted, gold = (
            [[span._asdict() for span in spans] for spans in side] for side in (chosen, [row.gold for row in rows])
        )
        # In memory, as the processes of one run would otherwise contend for a cache file.
        scores = SpanF1(keep_in_memory=True).compute(predictions=predicted, references=gold)
        if not (allowed := config.relation_types):
            return scores
        tally = Tally()
        for spans, row in zip(chosen, rows, strict=True):
            tally.add(relate(spans, [row.links], allowed, config.relation_threshold).keys(), row.gold_relations)
        return scores | {"relations": tally.scores()}

    def _chosen(self, windows: Sequence[Scored]) -> list[Scored]:
        labels, thresholds = self.config.labels, np.array(list(self.config.thresholds().values()))
        overlap = "flat" if self.config.overlap == "cover" else self.config.overlap
        table = SpanTable.of(windows, labels)
        end_to_end = table.moved(np.arange(len(windows)) * (table.end.max(initial=0) + 1))
        table = take(table, select(end_to_end, thresholds[table.type], overlap, ()))
        chosen = [Scored() for _ in windows]
        for window, kind, start, end, score in zip(*map(np.ndarray.tolist, table), strict=True):
            chosen[window][Span(start, end, labels[kind])] = score
        return chosen


def _deciding_settings(config: PreTrainedConfig) -> dict[str, Any]:
    names = {field.name for field in fields(Settings)} - {"calibration", "format_version"}
    return copy.deepcopy({name: getattr(config, name) for name in names})


def _batches_of(output: Any) -> Iterator[_Batch]:
    """From arrays or tensors, or from the lists of them that `eval_do_concat_batches=False` gives."""
    whole = output.predictions, output.label_ids
    for predictions, label_ids in zip(*whole, strict=True) if isinstance(output.label_ids, list) else [whole]:
        *outputs, gold = (
            each.numpy(force=True) if torch.is_tensor(each) else each for each in (*predictions, label_ids)
        )
        yield outputs, gold


def _rows_of(output: Any, config: PreTrainedConfig) -> Iterator[_Row]:
    types, relations = dict(config.id2label), [*config.relation_labels, UNKNOWN_TYPE]

    def spans_in(rows: np.ndarray) -> list[Span]:
        return [Span(start, end, types.get(kind, UNKNOWN_TYPE)) for kind, start, end in rows.tolist()]

    for outputs, label_ids in _batches_of(output):
        if dropped := outputs[2].sum():
            logger.warning(f"Left out {dropped:,} low-scoring spans of windows with many more spans than tokens.")
        for labels, spans, logits, _, *linked in zip(label_ids, *outputs, strict=True):
            used, labels = spans[:, 0] != PADDING, labels[labels[:, 0] != PADDING]
            scored = dict(zip(spans_in(spans[used]), sigmoid(logits[used]).tolist(), strict=True))
            if not config.relation_types:
                yield _Row(scored, {}, spans_in(labels), [])
                continue
            (links, link_logits), is_relation = linked[:2], labels[:, 3] != PADDING
            used, gold = links[:, 0] != PADDING, labels[is_relation]
            ends = spans_in(gold[:, :3]), spans_in(gold[:, 4:])
            yield _Row(
                scored,
                links_of(links[used], link_logits[used], relations),
                spans_in(labels[~is_relation, :3]),
                list(map(Relation, *ends, (relations[label] for label in gold[:, 3]))),
            )


def decode_predictions(output: Any, documents: Iterable[Mapping[str, Any]], trainer: Trainer) -> list[list[Entity]]:
    """Each document's entities as the pipeline gives them, from the output of `Trainer.predict`, which has windows.

    Where that output cannot give the pipeline's answers, the model reads the documents again, and a warning says why.

    Args:
        documents: Those that the windows were made from, in their order.
        trainer: It must have the tokenizer as its `processing_class`.
    """
    if trainer.processing_class is None:
        raise InputError("decode_predictions needs the tokenizer. Give it to the Trainer as `processing_class`.")
    config, documents = trainer.model.config, list(documents)
    predictor = Predictor(TorchBackend(trainer.model), trainer.processing_class, config)
    plan, pairs, rows = predictor.plan(), list(predictor.pairs(documents)), list(_rows_of(output, config))
    windows = [(text, window) for text, own in enumerate(predictor.cutter.cut(pairs).by_text()) for window in own]
    if len(rows) != len(windows):
        raise InputError(
            f"The output has {len(rows):,} windows, but these {len(documents):,} documents have {len(windows):,}. "
            "Give the documents that it was predicted for."
        )
    if plan.floors() != plan.thresholds:
        reason = "a cover, a calibration or a market's lower threshold needs spans that it leaves out"
    elif any(document.get("annotated_labels") is not None or document.get("incomplete") for document in documents):
        reason = "it leaves out the types that a document was not labelled for"
    elif trainer.args.train_sampling_strategy == "group_by_length" or not _are_in_order(rows, windows, documents):
        reason = "its windows are not in the order of the documents"
    else:
        return _joined(rows, [text for text, _ in windows], pairs, plan)
    logger.warning(f"The model reads the documents again, as the output of `predict` will not do: {reason}.")
    return list(map(Form().of, predictor.answers(pairs, plan)))


def _are_in_order(rows: Sequence[_Row], windows: Sequence[tuple[int, Window]], documents: Sequence[Any]) -> bool:
    """Whether each row's spans lie on its window's tokens, and each text's gold is its document's."""
    gold: list[set[tuple[int, int]]] = [set() for _ in documents]
    for row, (text, window) in zip(rows, windows, strict=True):
        starts, ends = set(window.starts), set(window.ends)
        if not all(span.start in starts and span.end in ends for span in row.spans):
            return False
        gold[text].update(span[:2] for span in row.gold)
    labelled = (spans_of(document["text"], document.get("entities") or []) for document in documents)
    return gold == [{span[:2] for span in spans} for spans in labelled]


def _joined(rows: Sequence[_Row], texts: list[int], pairs: Sequence[Pair], plan: Plan) -> list[list[Entity]]:
    """`texts` has the number of each row's pair."""
    spans = SpanTable.of([row.spans for row in rows], list(plan.thresholds))
    links = [(text, row.links) for text, row in zip(texts, rows, strict=True)]
    candidates = CandidateSpans(spans._replace(text=np.array(texts)[spans.text]), links=links)
    return list(map(Form().of, Selection(pairs, candidates, plan).answers().one_by_one()))
