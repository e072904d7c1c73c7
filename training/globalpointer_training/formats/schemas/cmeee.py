"""CMeEE: {"text", "entities": [{"start_idx", "end_idx", "type", "entity"}]}, with inclusive ends."""

from typing import Any

from ..records import Mention, Notes, Record, has_item_with, without


def recognises(record: dict[str, Any]) -> bool:
    return has_item_with(record, "entities", "start_idx")


def read(record: dict[str, Any], notes: Notes) -> Record:
    spans = [
        Mention(item["start_idx"], item["end_idx"], item["type"], item.get("entity")) for item in record["entities"]
    ]
    return Record(record["text"], spans, without(record, "text", "entities"), inclusive=True)
