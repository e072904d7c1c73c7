"""Mention lists: {"tokens", "entity_mentions": [{"start", "end", "entity_type"}]}, in words, with exclusive ends."""

from typing import Any

from ..records import Mention, Notes, Record, first_key, without
from ..words import lay_out


def recognises(record: dict[str, Any]) -> bool:
    # Beside a text, the other lists count characters.
    return "tokens" in record and ("entity_mentions" in record or "text" not in record)


def read(record: dict[str, Any], notes: Notes) -> Record:
    key = first_key(record, "entity_mentions", "entities", "mentions", "spans", "ner")
    text, words = lay_out(record["tokens"], record.get("text"), notes)
    spans = [
        Mention(item["start"], item["end"], item[first_key(item, "entity_type", "type", "label")], item.get("text"))
        for item in record[key]
    ]
    return Record(text, spans, without(record, "tokens", "text", key), words=words)
