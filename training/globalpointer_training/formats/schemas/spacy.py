"""spaCy's training pairs, [text, {"entities": [[start, end, label]]}], and the same triples in an object."""

from typing import Any

from ..records import Mention, Notes, Record, first_item, first_key, without


def as_object(value: Any) -> Any:
    match value:
        case [str(text), dict(annotations)]:
            return annotations | {"text": text}
        case [str(text), list(entities)]:
            return {"text": text, "entities": entities}
    return value


def recognises(record: dict[str, Any]) -> bool:
    has_text = "text" in record or "content" in record
    return has_text and (
        isinstance(first_item(record, "entities"), list) or ("text" not in record and record.get("entities") == [])
    )


def read(record: dict[str, Any], notes: Notes) -> Record:
    text_key = first_key(record, "text", "content")
    # Some tools add a colour or the entity's text after the label.
    spans = [Mention(start, end, label) for start, end, label, *_ in record["entities"]]
    return Record(record[text_key], spans, without(record, text_key, "entities"))
