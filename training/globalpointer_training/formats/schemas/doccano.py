"""doccano: {"text", "label": [[start, end, label]]}, or "entities" with "start_offset" and "end_offset"."""

from typing import Any

from ..records import NOT_SPANS, Mention, Notes, Record, first_item, first_key, has_item_with, is_triple, without

_LISTS = ("label", "labels", "entities", "annotations")


def recognises(record: dict[str, Any]) -> bool:
    has_text = "text" in record or isinstance(record.get("data"), str)
    # Some releases call the text "data".
    return has_text and (bool(_list_key(record)) or ("text" not in record and record.get("label") == []))


def read(record: dict[str, Any], notes: Notes) -> Record:
    text_key, key = first_key(record, "text", "data"), _list_key(record) or first_key(record, *_LISTS)
    if record.get("relations"):
        notes[NOT_SPANS] += len(record["relations"])
    triples = [
        (item["start_offset"], item["end_offset"], item["label"]) if isinstance(item, dict) else item
        for item in record[key]
    ]
    spans = [Mention(start, end, label) for start, end, label in triples]
    return Record(record[text_key], spans, without(record, text_key, key, "relations"))


def _list_key(record: dict[str, Any]) -> str | None:
    for key in _LISTS:
        if has_item_with(record, key, "start_offset") or (key != "entities" and is_triple(first_item(record, key))):
            return key
    return None
