"""Sheets of a system's errors. An error's rank is how sure the system was of it, from 0 to 1."""

from collections.abc import Sequence
from typing import Any

from modeling_globalpointer.answers.answer import Answer
from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.answers.relations import Relation
from modeling_globalpointer.text.spans import Span

from ..analysis.scores import RelationTally
from ..analysis.verdicts import Judged, changes, judge
from ..runtime.comparison import Compared, Guesser
from .sheet import Sheet, number

_FAINTEST_SCORE = 0.001  # What is missed and scores less is shown with no score.
_CHANGE_RANKS = {"broken": 5, "wrong_added": 4, "fixed": 3, "wrong_removed": 2}
_GAINS = {"fixed": "fixed", "wrong_removed": "no longer predicted"}
_LOSSES = {"broken": "broken", "wrong_added": "new"}

Relations = dict[Relation, Any]


def error_sheets(guesser: Guesser, rows: Sequence[Compared]) -> list[Sheet]:
    """A row has the predictions of `guesser`, and may have an older system's after them."""
    tally = RelationTally()
    golds = [tally.add_text(place, text) for place, (text, *_) in rows]
    # A new model that has lost its relations has broken all of the old one's.
    tally.is_predicted |= any(old.relations is not None for _, (_, *older) in rows for old in older)
    if not tally.is_scored:
        golds = [None] * len(rows)
    faint = _faint_scores(guesser, [text for _, (text, *_) in rows], golds)
    sheets = []
    for index, (place, (text, *older)) in enumerate(rows):
        sheet = Sheet(place, text.document, confidence=text.confidence)
        numbers = _mark_entities(sheet, text, faint.get(index))
        arrows = _mark_relations(sheet, text, golds[index], faint.get(index))
        for old in older:
            _mark_changes(sheet, numbers, text, old)
            if (gold := golds[index]) is not None:
                _mark_changed_relations(sheet, arrows, text.relations or {}, old.relations or {}, gold)
        sheets.append(sheet)
    return sheets


def _faint_scores(guesser: Guesser, texts: list[Judged], golds: list[Relations | None]) -> dict[int, Answer]:
    """All that a model considered in the texts where it missed something. A file of predictions does not say."""
    if not isinstance(guesser, Predictor):
        return {}
    missing = {
        index: guesser.pair(text.document)
        for index, (text, gold) in enumerate(zip(texts, golds, strict=True))
        if set(text.gold) - text.predicted.keys() or set(gold or ()) - set(text.relations or ())
    }
    plan = guesser.faint_plan(_FAINTEST_SCORE)._replace(relation_threshold=_FAINTEST_SCORE)
    return dict(zip(missing, guesser.answers(missing.values(), plan), strict=True))


def _mark_entities(sheet: Sheet, text: Judged, faint: Answer | None) -> dict[Span, int]:
    numbers = {}
    for kind, gold, predicted in judge(text.gold, text.predicted):
        if predicted and kind == "correct":
            numbers[predicted] = sheet.mark(predicted, text.predicted[predicted])
            continue
        looks: dict[str, Any] = {"note": kind.replace("_", " ")}
        if gold:
            score = faint.spans.get(gold) if faint else None
            numbers[gold] = sheet.mark(gold, score, dashed=True, note="gold" if predicted else "missed")
            looks["under"] = numbers[gold]
            rank = 0 if faint is None else 1 - (score or _FAINTEST_SCORE)
        if predicted:
            rank = text.predicted[predicted]
            numbers[predicted] = sheet.mark(predicted, rank, **looks)
        sheet.find(kind, rank, *(numbers[span] for span in (gold, predicted) if span))
    sheet.describe(text.entities)
    sheet.describe(text.document["entities"], "gold ")
    return numbers


def _mark_relations(sheet: Sheet, text: Judged, gold: Relations | None, faint: Answer | None) -> dict[Relation, int]:
    predicted = text.relations or {}
    if gold is None:
        return sheet.relate(predicted)
    considered = (faint and faint.relations) or {}
    right = {relation: score for relation, score in predicted.items() if relation in gold}
    wrong = {relation: score for relation, score in predicted.items() if relation not in gold}
    missed = {relation: considered.get(relation) for relation in gold if relation not in predicted}
    arrows = sheet.relate(right) | sheet.relate(wrong, note="false hit")
    arrows |= sheet.relate(missed, dashed=True, note="missed")
    for relation, score in wrong.items():
        sheet.find_arrow("wrong_relation", score, arrows[relation])
    for relation in missed:
        # It takes both entities to reject a relation. If one was not found, that is the error to look at.
        ends = min(number(text.predicted.get(end)) or 0 for end in (relation.head, relation.tail))
        # A file does not say how sure it was of a miss, so its misses rank below all errors that have a score.
        rank = min(ends, 1) - 1 if faint is None else ends * (1 - (missed[relation] or _FAINTEST_SCORE))
        sheet.find_arrow("wrong_relation", rank, arrows[relation])
    return arrows


def _mark_changes(sheet: Sheet, numbers: dict[Span, int], new: Judged, old: Judged) -> None:
    for kind, spans in changes(new, old).items():
        for span in sorted(spans):
            if kind == "wrong_removed":
                numbers[span] = sheet.mark(span, old.predicted[span], dashed=True)
            _caption_change(sheet.marks[numbers[span]], kind)
            sheet.find(kind, _CHANGE_RANKS[kind], numbers[span])


def _mark_changed_relations(
    sheet: Sheet, arrows: dict[Relation, int], new: Relations, old: Relations, gold: Relations
) -> None:
    for relation in sorted(new.keys() ^ old.keys()):
        if relation in gold:
            kind = "fixed" if relation in new else "broken"
        else:
            kind = "wrong_added" if relation in new else "wrong_removed"
        if kind == "wrong_removed":
            arrows |= sheet.relate({relation: old[relation]}, dashed=True)
        _caption_change(sheet.arrows[arrows[relation]], kind)
        sheet.find_arrow(kind, _CHANGE_RANKS[kind], arrows[relation])


def _caption_change(mark_or_arrow: dict[str, Any], kind: str) -> None:
    if kind in _GAINS:
        mark_or_arrow["gain"] = _GAINS[kind]
    else:
        mark_or_arrow["note"] += f", {_LOSSES[kind]}"
