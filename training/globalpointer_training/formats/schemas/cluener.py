"""CLUENER: {"text", "label": {type: {entity's text: [[first, last], ...]}}}."""

from typing import Any

from ..records import Mention, Notes, Record, without


def recognises(record: dict[str, Any]) -> bool:
    return "text" in record and "entities" not in record and isinstance(record.get("label"), dict)


def read(record: dict[str, Any], notes: Notes) -> Record:
    spans = [
        Mention(first, last, label, quote)
        for label, mentions in record["label"].items()
        for quote, places in mentions.items()
        for first, last in places
    ]
    return Record(record["text"], spans, without(record, "text", "label"), inclusive=True)
