"""One text on the page: its bars and arrows, and the findings that the page counts, filters and ranks."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

from modeling_globalpointer.answers.relations import Relation
from modeling_globalpointer.answers.shapes import Entity
from modeling_globalpointer.text.spans import Span, spans_of

from ..analysis.scores import value_name
from ..core.document import Document

_DRAWN_KEYS = {"start", "end", "label", "score", "text", "head", "tail"}


class Sheet:
    """Its attributes go to the page's script as they are. A finding, such as an error, has one mark or two."""

    def __init__(self, place: str, document: Document, suspicion: Any = None, confidence: Any = None) -> None:
        identifier = document.get("id")
        self.text, self.place, self.id = document["text"], place, "" if identifier is None else str(identifier)
        self.suspicion, self.confidence = number(suspicion), number(confidence)
        self.marks: list[dict[str, Any]] = []
        self.arrows: list[dict[str, Any]] = []
        self.findings: list[dict[str, Any]] = []

    def mark(self, span: Span, score: Any, **looks: Any) -> int:
        """Add a bar, and return its number.

        It may be `dashed`, lie right `under` the bar of another number, and have a `note` and a `gain` in its caption.
        """
        self.marks.append(span._asdict() | {"score": number(score), **looks})
        return len(self.marks) - 1

    def describe(self, entities: Iterable[Entity], prefix: str = "") -> None:
        """Add each entity's further keys to the details of its bar."""
        marks = {span_of(mark): mark for mark in self.marks}
        for entity in entities:
            if details := further_keys(entity, prefix):
                [span] = spans_of(self.text, [entity])
                if span in marks:
                    marks[span].setdefault("details", {}).update(details)

    def relate(self, relations: Mapping[Relation, Any], **looks: Any) -> dict[Relation, int]:
        """Add an arrow between the bars of each relation's ends, with the same `looks`, and return their numbers."""
        numbers, first = {span_of(mark): index for index, mark in enumerate(self.marks)}, len(self.arrows)
        for (head, tail, label), score in relations.items():
            ends = {"head": numbers[head], "tail": numbers[tail]}
            self.arrows.append(ends | {"label": label, "score": number(score), **looks})
        return {relation: index for index, relation in enumerate(relations, first)}

    def find(self, kind: str, rank: Any, *marks: int) -> None:
        self.findings.append({"kind": kind, "rank": number(rank) or 0, "marks": marks})

    def find_arrow(self, kind: str, rank: Any, arrow: int) -> None:
        self.find(kind, rank, self.arrows[arrow]["head"], self.arrows[arrow]["tail"])
        self.findings[-1]["arrow"] = arrow


def number(value: Any) -> float | None:
    """Files hold anything as a score, and JSON has no NaN."""
    return round(value, 4) if isinstance(value, int | float) and abs(value) <= sys.float_info.max else None


def span_of(entity: Entity) -> Span:
    return Span(entity["start"], entity["end"], entity["label"])


def further_keys(entity: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """What an entity or a relation holds besides that which is drawn, as text."""
    return {f"{prefix}{key}": value_name(value) for key, value in entity.items() if key not in _DRAWN_KEYS}
