"""The bars under a text, and the findings that the page counts, filters and ranks."""

import sys
from collections.abc import Sequence
from typing import Any

from modeling_globalpointer.predictor import Predictor
from modeling_globalpointer.spans import Scored, Span

from ..analysis.verdicts import Judged, changes, judge
from ..core.document import Document, gold_spans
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
        self.findings: list[dict[str, Any]] = []

    def mark(self, span: Span, score: Any, **looks: Any) -> int:
        """Add a bar, and return its number. It may be `dashed`, and its caption may have a `note` and a `gain`."""
        self.marks.append(span._asdict() | {"score": _number(score), **looks})
        return len(self.marks) - 1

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
    return sheet


def prediction_sheet(place: str, judged: Judged) -> Sheet:
    sheet = Sheet(place, judged.document)
    for span, score in judged.predicted.items():
        sheet.mark(span, score)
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
        with_misses = (text.document["text"] for _, (text, *_) in rows if set(text.gold) - text.predicted.keys())
        faint = dict(guesser(with_misses, faint_plan(guesser, _FAINTEST_SCORE)))
    return [_error_sheet(place, faint.get(row[0].document["text"], {}), *row) for place, row in rows]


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
    if old:
        _mark_changes(sheet, numbers, text, old)
    return sheet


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
