"""GLiNER: {"tokenized_text", "ner": [[first word, last word, label]]}."""

from typing import Any

from ..records import Mention, Notes, Record, first_item, first_key, is_triple, without
from ..words import lay_out


def recognises(record: dict[str, Any]) -> bool:
    return "tokenized_text" in record or ("tokens" in record and is_triple(first_item(record, "ner")))


def read(record: dict[str, Any], notes: Notes) -> Record:
    key = first_key(record, "tokenized_text", "tokens")
    text, words = lay_out(record[key], record.get("text"), notes)
    spans = [Mention(first, last, label) for first, last, label in record["ner"]]
    return Record(text, spans, without(record, key, "text", "ner"), inclusive=True, words=words)
