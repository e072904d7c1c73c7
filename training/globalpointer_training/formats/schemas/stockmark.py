"""Stockmark: {"text", "entities": [{"name", "span": [start, end], "type"}]}."""

from typing import Any

from ..records import Mention, Notes, Record, has_item_with, without


def recognises(record: dict[str, Any]) -> bool:
    return has_item_with(record, "entities", "span", "type")


def read(record: dict[str, Any], notes: Notes) -> Record:
    spans = []
    for item in record["entities"]:
        start, end = item["span"]
        spans.append(Mention(start, end, item["type"], item.get("name")))
    return Record(record["text"], spans, without(record, "text", "entities"))
