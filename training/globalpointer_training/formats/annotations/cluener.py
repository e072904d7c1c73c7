"""CLUENER: {"text", "label": {type: {entity's text: [[first, last], ...]}}}."""

from typing import Any

from ..records import Mention, Record, without
from .conventions import Conventions


def recognises(record: dict[str, Any], file: Conventions) -> bool:
    if "text" not in record or "entities" in record or not isinstance(record.get("label"), dict):
        return False
    types = record["label"].values()
    return all(isinstance(each, dict) and all(isinstance(places, list) for places in each.values()) for each in types)


def read(record: dict[str, Any], file: Conventions) -> Record:
    file.context.took(text=file.describe("text"), labels=f"the offsets in {file.describe('label')}")
    spans = [
        Mention(first, last, label, quote)
        for label, mentions in record["label"].items()
        for quote, places in mentions.items()
        for first, last in places
    ]
    return Record(record["text"], spans, without(record, "text", "label"), inclusive=True)
