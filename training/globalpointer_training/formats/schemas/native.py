"""The project's own format, and its near twins: {"text", "entities": [{"start", "end", "label"}]}."""

from typing import Any

from ..records import BadRecord, Mention, Notes, Record, first_key, without

NO_ANNOTATION = 'records have no "entities" or other known annotation, and were read as holding no entity'

_LISTS = ("entities", "spans", "label", "labels", "annotations", "ents")


def recognises(record: dict[str, Any]) -> bool:
    return "text" in record


def read(record: dict[str, Any], notes: Notes) -> Record:
    key = next((key for key in _LISTS if isinstance(record.get(key), list) and _has_spans(record[key])), "entities")
    if key not in record:
        if misspelt := [name for name in record if name.lower() in _LISTS and name not in _LISTS]:
            raise BadRecord(f'has the key "{misspelt[0]}", which must be in lower case')
        # An empty list under another of the names is an annotation too: it says that there are no entities.
        key = next((key for key in _LISTS if record.get(key) == []), key)
    if key not in record:
        notes[NO_ANNOTATION] += 1
    return Record(record["text"], [_span(entity) for entity in record.get(key) or []], without(record, "text", key))


def _has_spans(items: list[Any]) -> bool:
    return bool(items) and isinstance(items[0], dict) and "start" in items[0]


def _span(entity: dict[str, Any]) -> Mention:
    label = first_key(entity, "label", "type", "entity_group", "entity_type", "tag")
    quote = entity.get(first_key(entity, "text", "word"))
    return Mention(entity["start"], entity["end"], entity[label], quote, without(entity, "start", "end", label))
