"""Words with a tag each, as in most data sets on the Hub: {"tokens", "ner_tags"}."""

from typing import Any

from ..records import BadRecord, Notes, Record, first_item, first_key, without
from ..tags import decode, is_prefixed
from ..words import lay_out

_WORDS = ("tokens", "words")
_TAGS = ("ner_tags", "ner_tag", "ner", "tags", "labels", "label")
_NESTED_TAGS = "nested_ner_tags"


def recognises(record: dict[str, Any]) -> bool:
    key = first_key(record, *_TAGS)
    is_tagged = key == "ner_tags" or isinstance(first_item(record, key), str | int)
    return first_key(record, *_WORDS) in record and key in record and is_tagged


def read(record: dict[str, Any], notes: Notes) -> Record:
    words_key = first_key(record, *_WORDS)
    keys = [first_key(record, *_TAGS), *([_NESTED_TAGS] if _NESTED_TAGS in record else [])]
    text, words = lay_out(record[words_key], record.get("text"), notes)
    spans = []
    for key in keys:
        tags = record[key]
        if len(tags) != len(words):
            raise BadRecord(f'has {len(words)} words but {len(tags)} "{key}"')
        if not all(isinstance(tag, str) for tag in tags):
            raise BadRecord(f'has numbers for "{key}" and no names for them. Cast them to a ClassLabel, or use names')
        spans += decode([[tag] for tag in tags], prefixed=any(map(is_prefixed, tags)))
    return Record(text, spans, without(record, words_key, "text", *keys), words=words, from_tags=True)
