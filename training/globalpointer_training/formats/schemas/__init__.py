"""The shapes of JSON records and data set rows. Each module has `recognises(record)` and `read(record, notes)`."""

import re
from typing import Any

from ..json_files import TOO_DEEP
from ..records import MAX_JSON_DEPTH, BadRecord, Notes, Record
from . import cluener, cmeee, doccano, gliner, label_studio, mentions, native, prodigy, spacy, stockmark, tagged, w2ner

# The first to recognise a record reads it. Records are told apart singly, as many hold no entity to go by.
SCHEMAS = {
    "label-studio": label_studio,
    "prodigy": prodigy,
    "cluener": cluener,
    "cmeee": cmeee,
    "stockmark": stockmark,
    "doccano": doccano,
    "spacy": spacy,
    "gliner": gliner,
    "w2ner": w2ner,
    "tags": tagged,
    "mentions": mentions,
    "globalpointer": native,
}

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def parse(value: Any, schema: str | None, notes: Notes) -> Record:
    record = spacy.as_object(_well_formed(value, notes))
    if isinstance(record, str):
        record = {"text": record}
    if record is None or isinstance(record, float):
        raise BadRecord(f"has no text, but {record}")
    if not isinstance(record, dict):
        raise BadRecord(f"is neither a JSON object nor a [text, annotations] pair: {value!r:.60}")
    name = schema or next((name for name, module in SCHEMAS.items() if module.recognises(record)), None)
    if name is None:
        raise BadRecord(f'is in no known format: it has the keys {list(record)!r:.200}, but not "text" or "tokens"')
    try:
        return SCHEMAS[name].read(record, notes)
    except BadRecord:
        raise
    except KeyError as error:
        raise BadRecord(f"lacks the key {error} of the {name} format") from None
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise BadRecord(f"does not fit the {name} format: {error}") from None


def _well_formed(value: Any, notes: Notes, depth: int = 1) -> Any:
    """Refuse deep nesting, and replace halves of surrogate pairs one for one: neither Arrow nor UTF-8 holds them."""
    if isinstance(value, str):
        value, count = _LONE_SURROGATE.subn("\ufffd", value)
        if count:
            notes["lone surrogates were replaced with U+FFFD"] += count
    elif isinstance(value, list | dict):
        if depth > MAX_JSON_DEPTH:
            raise BadRecord(TOO_DEEP)
        if isinstance(value, list):
            return [_well_formed(item, notes, depth + 1) for item in value]
        return {_well_formed(key, notes): _well_formed(item, notes, depth + 1) for key, item in value.items()}
    return value
