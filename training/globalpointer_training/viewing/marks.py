"""The bars under a text, and the findings that the page counts, filters and ranks."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from modeling_globalpointer.pairs import pair_of
from modeling_globalpointer.predictor import Predictor
from modeling_globalpointer.relations import Relation
from modeling_globalpointer.spans import Scored, Span

from ..analysis.verdicts import Judged, changes, judge
from ..core.document import Document, gold_relations, gold_spans, has_relations
from ..runtime.comparison import Compared, Guesser
from ..runtime.faint_scores import faint_plan

_FAINTEST_SCORE = 0.001  # A missed entity that scores less is shown with no score.
_CHANGE_RANKS = {"broken": 5, "wrong_added": 4, "fixed": 3, "wrong_removed": 2}  # An error's rank is at most 1.


class Sheet:
    """One text on the page. A finding, such as an error, has one mark or two."""

    def __init__(self, place: str, document: Document) -> None:
        identifier = document.get("id")
        self.text, self.place, self.id = document["text"], place, "" if identifier is None else str(identifier)
        self.marks: list[dict[str, Any]] = []
        self.arrows: list[dict[str, Any]] = []
        self.findings: list[dict[str, Any]] = []

    def mark(self, span: Span, score: Any, **looks: Any) -> int:
        """Add a bar, and return its number. It may be `dashed`, and its caption may have a `note` and a `gain`."""
        self.marks.append(span._asdict() | {"score": _number(score), **looks})
        return len(self.marks) - 1

    def relate(self, relations: Mapping[Relation, Any], **looks: Any) -> None:
        """Add an arrow between the bars of each relation's ends, with the same `looks`."""
        numbers = {_span(mark): number for number, mark in enumerate(self.marks)}
        for (head, tail, label), score in relations.items():
            if head in numbers and tail in numbers:
                ends = {"head": numbers[head], "tail": numbers[tail]}
                self.arrows.append(ends | {"label": label, "score": _number(score), **looks})

    def find(self, kind: str, rank: Any, *marks: int) -> None:
        self.findings.append({"kind": kind, "rank": _number(rank) or 0, "marks": marks})


def _number(value: Any) -> float | None:
    """Files hold anything as a score, and JSON has no NaN."""
    return round(value, 4) if isinstance(value, int | float) and abs(value) <= sys.float_info.max else None


def _span(entity: dict[str, Any]) -> Span:
    return Span(entity["start"], entity["end"], entity["label"])


def entity_sheet(place: str, document: Document) -> Sheet:
    sheet = Sheet(place, document)
    for entity in document["entities"]:
        sheet.mark(_span(entity), entity.get("score"))
    for relation in document["relations"] if has_relations(document) else ():
        sheet.arrows.append(
            {key: relation[key] for key in ("head", "tail", "label")} | {"score": _number(relation.get("score"))}
        )
    return sheet


def prediction_sheet(place: str, judged: Judged) -> Sheet:
    sheet = Sheet(place, judged.document)
    for span, score in judged.predicted.items():
        sheet.mark(span, score)
    sheet.relate(judged.relations or {})
    return sheet


def audit_sheet(record: Any) -> Sheet:
    """A record of `audit`: its labels, the changes to them, and the place that it came from."""
    sheet = Sheet(str(record["place"]), record)
    numbers = {span: sheet.mark(span, None) for span in gold_spans(record)}
    for change in record["changes"]:
        action, marks = change["action"], []
        if change["old"]:
            if (old := _span(change["old"])) not in numbers:  # It has been corrected since.
                continue
            marks.append(numbers[old])
            sheet.marks[numbers[old]] |= {"score": _number(change["old"]["score"]), "note": action}
        if new := change["new"]:
            marks.append(sheet.mark(_span(new), new["score"], dashed=True, gain="to this" if marks else action))
        sheet.find(action, 0, *marks)
    return sheet


def error_sheets(guesser: Guesser, rows: Sequence[Compared]) -> list[Sheet]:
    """A row has the predictions of `guesser`, and may have an older system's after them."""
    faint = {}
    if isinstance(guesser, Predictor):
        missed = {n: text.document for n, (_, (text, *_)) in enumerate(rows) if set(text.gold) - text.predicted.keys()}
        pairs = (pair_of(document, guesser.context_key) for document in missed.values())
        found = guesser(pairs, faint_plan(guesser, _FAINTEST_SCORE))
        faint = {number: spans for number, (_, spans) in zip(missed, found, strict=True)}
    return [_error_sheet(place, faint.get(number, {}), *row) for number, (place, row) in enumerate(rows)]


def _error_sheet(place: str, faint: Scored, text: Judged, old: Judged | None = None) -> Sheet:
    sheet, numbers = Sheet(place, text.document), {}
    for kind, gold, predicted in judge(text.gold, text.predicted):
        note = {} if kind == "correct" else {"note": kind.replace("_", " ")}
        if gold and note:
            numbers[gold] = sheet.mark(gold, faint.get(gold), dashed=True, note="gold" if predicted else "missed")
            confidence = 1 - faint.get(gold, _FAINTEST_SCORE)
        if predicted:
            confidence = text.predicted[predicted]
            numbers[predicted] = sheet.mark(predicted, confidence, **note)
        if note:
            sheet.find(kind, confidence, *(numbers[span] for span in (gold, predicted) if span))
    if text.relations is not None:
        _mark_relations(sheet, text.relations, gold_relations(place, text.document))
    if old:
        _mark_changes(sheet, numbers, text, old)
    return sheet


def _mark_relations(sheet: Sheet, predicted: dict[Relation, Any], gold: dict[Relation, Any] | None) -> None:
    gold = predicted if gold is None else gold
    sheet.relate({relation: score for relation, score in predicted.items() if relation in gold})
    right = len(sheet.arrows)
    sheet.relate({relation: score for relation, score in predicted.items() if relation not in gold}, note="false hit")
    sheet.relate({relation: None for relation in gold if relation not in predicted}, dashed=True, note="missed")
    for arrow in sheet.arrows[right:]:
        sheet.find("wrong_relation", 1 if arrow.get("dashed") else arrow["score"], arrow["head"], arrow["tail"])


def _mark_changes(sheet: Sheet, numbers: dict[Span, int], new: Judged, old: Judged) -> None:
    for kind, spans in changes(new, old).items():
        for span in sorted(spans):
            if kind == "wrong_removed":
                numbers[span] = sheet.mark(span, old.predicted[span], dashed=True, gain="no longer predicted")
            elif kind == "fixed":
                sheet.marks[numbers[span]]["gain"] = "fixed"
            else:
                sheet.marks[numbers[span]]["note"] += ", broken" if kind == "broken" else ", new"
            sheet.find(kind, _CHANGE_RANKS[kind], numbers[span])
