"""Sheets of labels, of predictions, and of an audit's suggestions."""

from typing import Any

from modeling_globalpointer.answers.shapes import Entity

from ..analysis.verdicts import Judged
from ..core.document import Document, gold_spans, has_relations
from .sheet import Sheet, further_keys, number, span_of


def entity_sheet(place: str, document: Document) -> Sheet:
    sheet = Sheet(place, document)
    for entity in document["entities"]:
        sheet.mark(span_of(entity), entity.get("score"), **_details(entity))
    for relation in document["relations"] if has_relations(document) else ():
        arrow = {key: relation[key] for key in ("head", "tail", "label")}
        sheet.arrows.append(arrow | {"score": number(relation.get("score")), **_details(relation)})
    return sheet


def _details(entity: Entity) -> dict[str, Any]:
    """Most have none, and a page may hold millions."""
    details = further_keys(entity)
    return {"details": details} if details else {}


def prediction_sheet(place: str, judged: Judged) -> Sheet:
    sheet = Sheet(place, judged.document, confidence=judged.confidence)
    for span, score in judged.predicted.items():
        sheet.mark(span, score)
    sheet.describe(judged.entities)
    sheet.relate(judged.relations or {})
    return sheet


def audit_sheet(record: Any) -> Sheet:
    """A record of `audit`: its labels, the changes to them, and the place that it came from."""
    sheet = Sheet(str(record["place"]), record, record["suspicion"])
    numbers = {span: sheet.mark(span, None) for span in gold_spans(record)}
    sheet.describe(record["entities"])
    for change in record["changes"]:
        action, old, new = change["action"], change["old"], change["new"]
        marks = []
        if old:
            if span_of(old) not in numbers:  # It has been corrected since.
                continue
            marks.append(numbers[span_of(old)])
            sheet.marks[marks[0]] |= {"score": number(old["score"]), "note": action}
        if new:
            looks = {"under": marks[0], "gain": "to this"} if old else {"gain": action}
            marks.append(sheet.mark(span_of(new), new["score"], dashed=True, **looks))
        sheet.find(action, 0, *marks)
    if record.get("suspect"):
        _mark_suspect(sheet, record["suspect"])
    return sheet


def _mark_suspect(sheet: Sheet, suspect: Entity) -> None:
    """A span can score high and yet lose to another, so that no change is proposed for it."""
    span = span_of(suspect)
    mark = next((mark for mark in sheet.marks if span_of(mark) == span), None)
    if mark is None and not suspect["is_labelled"]:
        sheet.mark(span, suspect["score"], dashed=True, note="not labelled")
    elif mark and suspect["is_labelled"] and "note" not in mark:
        mark |= {"score": number(suspect["score"]), "note": "doubted"}
