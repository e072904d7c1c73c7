"""A model's scores as targets for another model, wherever people's labels say nothing."""

from collections.abc import Callable, Iterable, Iterator
from itertools import tee

import numpy as np
from tqdm.auto import tqdm

from modeling_globalpointer.predictor import Plan, Predictor
from modeling_globalpointer.relations import Related
from modeling_globalpointer.selection import select
from modeling_globalpointer.shapes import Entity
from modeling_globalpointer.spans import Scored, Span, sigmoid, spans_of

from ..core.document import Document, gold_relations, is_annotated, with_predictions
from ..runtime.processes import is_first_process
from ..runtime.sharding import find_entities

SOFT_TARGET = "_soft_target"  # The key of an entity that a model is only so sure of.

_FAINTEST = 4  # A span whose logit is this far below its threshold gets the target 0.
_NEAR_CERTAIN = 1e-9


def taught(teacher: Predictor, documents: Iterable[Document]) -> Iterator[Document]:
    """Each document with soft targets for the types that it was not labelled for. The teacher's threshold becomes 1/2.

    An `incomplete` document keeps its entities, and gets soft targets for all that does not clash with them.
    """
    plan = sure = teacher.plan()
    centres = {label: _logit(threshold) for label, threshold in plan.thresholds.items() if threshold < 1}
    floors = {label: float(sigmoid(np.array(centre - _FAINTEST))) for label, centre in centres.items()}
    plan = plan._replace(thresholds=plan.thresholds | floors, overlap="all", warns=False)

    def is_open(document: Document) -> bool:
        lacks_relations = teacher.settings.relation_types and gold_relations("a document", document) is None
        lacks_types = not all(is_annotated(document, label) for label in plan.thresholds)
        return bool(lacks_types or lacks_relations or document.get("incomplete"))

    for document, scores in asked(teacher, documents, is_open, plan):
        spans = list(_open_spans(document, scores, teacher.settings.overlap))
        targets = sigmoid(np.array([_logit(scores[span]) - centres[span.label] for span in spans])).tolist()
        soft = [span._asdict() | {SOFT_TARGET: target} for span, target in zip(spans, targets, strict=True)]
        annotated = document.get("annotated_labels")
        passing = {span: scores[span] for span, target in zip(spans, targets, strict=True) if target > 0.5}
        chosen = select(passing, sure.thresholds, sure.overlap) if isinstance(scores, Related) else passing
        yield _extended(document, soft, scores, chosen) | {
            "annotated_labels": None if annotated is None else [*annotated, *centres]
        }


def filled_in(teacher: Predictor, documents: Iterable[Document]) -> Iterator[Document]:
    """The same with the teacher's entities as sure ones. A student of the teacher's own size learns more from those."""
    plan = teacher.plan()
    for document, scores in find_entities(teacher, documents, plan._replace(overlap="all")):
        spans = {span: scores[span] for span in _open_spans(document, scores, plan.overlap)}
        chosen = select(spans, plan.thresholds, plan.overlap)
        yield _extended(document, [span._asdict() for span in chosen], scores, chosen) | {"annotated_labels": None}


def asked(
    teacher: Predictor, documents: Iterable[Document], is_open: Callable[[Document], bool], plan: Plan | None = None
) -> Iterator[tuple[Document, Scored]]:
    """Each document with the teacher's spans. Only open ones cost a pass; the rest get the answer to an empty text."""
    documents, copies = tee(documents)
    questions = (document if is_open(document) else document | {"text": ""} for document in copies)
    answers = zip(documents, (scores for _, scores in find_entities(teacher, questions, plan)), strict=True)
    yield from tqdm(answers, "Asking the teacher", unit=" texts", disable=None if is_first_process() else True)


def unlabelled(document: Document) -> Document:
    return with_predictions(document, {}) | {"annotated_labels": []}


def _extended(document: Document, entities: list[Entity], scores: Scored, chosen: Scored) -> Document:
    """With more entities. If its labels leave relations open, it gets the teacher's among its own and the `chosen`."""
    extended = document | {"entities": document["entities"] + entities}
    if isinstance(scores, Related) and gold_relations("a document", document) is None:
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
        may_nest = overlap != "flat" and span.label != mark.label and span[:2] != mark[:2]
        return span.start < mark.end and mark.start < span.end and not may_nest

    for span in scores:
        if not is_annotated(document, span.label) or (
            document.get("incomplete") and not any(clashes(span, mark) for mark in marks)
        ):
            yield span


def _logit(score: float) -> float:
    return float(np.log(max(score, _NEAR_CERTAIN) / max(1 - score, _NEAR_CERTAIN)))
