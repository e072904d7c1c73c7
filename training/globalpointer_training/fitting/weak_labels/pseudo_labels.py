"""A model's scores as targets for another model, wherever people's labels say nothing."""

from collections.abc import Callable, Iterable, Iterator
from itertools import tee
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from modeling_globalpointer.answers.answer import Answer
from modeling_globalpointer.answers.plan import Plan
from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.answers.shapes import Entity
from modeling_globalpointer.answers.steps import Selection
from modeling_globalpointer.text.settings import FLAT_OVERLAPS
from modeling_globalpointer.text.spans import Scored, Span, logit, sigmoid, spans_of

from ...core.document import Document, gold_relations, is_annotated, without_labels
from ...runtime.processes import is_first_process
from ...runtime.sharding import find_entities

SOFT_TARGET = "_soft_target"  # The key of an entity that a model is only so sure of.
ONLY_NEAR = "_only_near"  # A document's key: for some types, the spans of which any further entity must overlap one.

_FAINTEST = 4  # A span whose logit is this far below its threshold gets the target 0.


def soft_labelled(teacher: Predictor, documents: Iterable[Document], keeps_scores: bool = False) -> Iterator[Document]:
    """Each document with soft targets for the types that it was not labelled for.

    For a student, the teacher's threshold becomes 1/2. With `keeps_scores`, the targets are for the teacher itself,
    and hold its scores in place.
    An `incomplete` document keeps its entities, and gets soft targets for all that does not clash with them.
    """
    return (document for document, _ in soft_labelled_with_answers(teacher, documents, keeps_scores))


def soft_labelled_with_answers(
    teacher: Predictor, documents: Iterable[Document], keeps_scores: bool = False
) -> Iterator[tuple[Document, Scored]]:
    """The same, each beside the entities that the teacher would add to it."""
    sure = teacher.plan()
    markets = {name: _lowered(thresholds) for name, thresholds in sure.markets.items()}
    plan = sure.bare()._replace(thresholds=_lowered(sure.thresholds), markets=markets, warns=False)

    def thresholds_of(document: Document) -> dict[str, float]:
        return {label: value for label, value in sure.thresholds_in(teacher.pair(document).market).items() if value < 1}

    def is_open(document: Document) -> bool:
        lacks_relations = teacher.settings.relation_types and gold_relations("a document", document) is None
        lacks_types = not all(is_annotated(document, label) for label in thresholds_of(document))
        return bool(lacks_types or lacks_relations or document.get("incomplete"))

    for document, scores in _asked(teacher, documents, is_open, plan):
        thresholds = thresholds_of(document)
        spans = {span: scores.spans[span] for span in _open_spans(document, scores.spans, teacher.settings.overlap)}
        # The loss is least where a span's logit is half that of its target.
        logits = [2 * logit(p) if keeps_scores else logit(p) - logit(thresholds[s.label]) for s, p in spans.items()]
        targets = sigmoid(np.array(logits)).tolist()
        soft = [span._asdict() | {SOFT_TARGET: target} for span, target in zip(spans, targets, strict=True)]
        passing = {span: score for span, score in spans.items() if score > thresholds[span.label]}
        [chosen] = Selection.among([scores.pair], [passing], sure).chosen()
        annotated = document.get("annotated_labels")
        labels = None if annotated is None else [*annotated, *thresholds]
        yield _extended(document, soft, scores, chosen) | {"annotated_labels": labels}, chosen


def _lowered(thresholds: dict[str, float]) -> dict[str, float]:
    return {label: float(sigmoid(logit(value) - _FAINTEST)) if value < 1 else 1 for label, value in thresholds.items()}


def pseudo_labelled(teacher: Predictor, documents: Iterable[Document]) -> Iterator[Document]:
    """The same with the teacher's entities as sure ones. A student of the teacher's own size learns more from those."""
    plan = teacher.plan()
    for document, scores in find_entities(teacher, documents, plan.bare()):
        spans = {span: scores.spans[span] for span in _open_spans(document, scores.spans, plan.overlap)}
        thresholds = plan.thresholds_in(teacher.pair(document).market)
        [chosen] = Selection.among([scores.pair], [spans], plan).chosen()
        labels = {*(document.get("annotated_labels") or ()), *(label for label in thresholds if thresholds[label] < 1)}
        yield _extended(document, [span._asdict() for span in chosen], scores, chosen) | {
            "annotated_labels": sorted(labels)
        }


def _asked(
    teacher: Predictor, documents: Iterable[Document], is_open: Callable[[Document], bool], plan: Plan
) -> Iterator[tuple[Document, Answer]]:
    """Each document with the teacher's spans. Only open ones cost a pass; the rest get the answer to an empty text."""
    documents, copies = tee(documents)
    questions = (document if is_open(document) else document | {"text": ""} for document in copies)
    answers = zip(documents, (scores for _, scores in find_entities(teacher, questions, plan)), strict=True)
    yield from tqdm(answers, "Asking the teacher", unit=" texts", disable=None if is_first_process() else True)


def unlabelled(document: Document) -> Document:
    return without_labels(document) | {"annotated_labels": []}


def _extended(document: Document, entities: list[Entity], scores: Answer, chosen: Scored) -> Document:
    """With more entities. If its labels leave relations open, it gets the teacher's among its own and the `chosen`."""
    extended = document | {"entities": document["entities"] + entities}
    if scores.relations is not None and gold_relations("a document", document) is None:
        spans = (spans_of(document["text"], [entity])[0] for entity in extended["entities"])
        numbers = {span: n for n, span in enumerate(spans) if n < len(document["entities"]) or span in chosen}
        extended["relations"] = [
            {"head": numbers[head], "tail": numbers[tail], "label": label}
            for head, tail, label in scores.relations
            if head in numbers and tail in numbers
        ]
    return extended


def _open_spans(document: Document, scores: Scored, overlap: str) -> Iterator[Span]:
    """The spans that the document's own labels do not decide."""
    marks = spans_of(document["text"], [entity for entity in document["entities"] if SOFT_TARGET not in entity])

    def clashes(span: Span, mark: Span) -> bool:
        may_nest = overlap not in FLAT_OVERLAPS and span.label != mark.label and span[:2] != mark[:2]
        return span.overlaps(mark) and not may_nest

    near: Any = document.get(ONLY_NEAR, {})
    for span in scores:
        if span.label in near and not any(map(span.overlaps, near[span.label])):
            continue
        if not is_annotated(document, span.label) or (
            document.get("incomplete") and not any(clashes(span, mark) for mark in marks)
        ):
            yield span
