"""Stockmark: {"text", "entities": [{"name", "span": [start, end], "type"}]}."""

from typing import Any

from ..records import Notes, Record, Span, has_item_with, without


def recognises(record: dict[str, Any]) -> bool:
    return has_item_with(record, "entities", "span", "type")


def read(record: dict[str, Any], notes: Notes) -> Record:
    spans = []
    for item in record["entities"]:
        start, end = item["span"]
        spans.append(Span(start, end, item["type"], item.get("name")))
    return Record(record["text"], spans, without(record, "text", "entities"))
