"""Words with a tag each, as in most data sets on the Hub: {"tokens", "ner_tags"}."""

import re
from collections import Counter
from typing import Any

from ..containers.rows import Rows
from ..context import once_per_file
from ..records import BadRecord, Record, first_item, first_key, without
from ..tags import Scheme, decode, find_scheme, is_outside, is_tag
from ..words import lay_out
from .span_lists import words_key
from .tools import TAGS

_NESTED_TAGS = "nested_ner_tags"


def recognises(record: dict[str, Any], rows: Rows) -> bool:
    key = first_key(record, *TAGS)
    is_tagged = key == "ner_tags" or isinstance(first_item(record, key), str | int)
    return _tags_cell(rows) in record or (bool(words_key(record)) and key in record and is_tagged)


@once_per_file
def _tags_cell(rows: Rows) -> str | None:
    """A key whose strings are mostly rows of tags, beside a sentence."""
    counts: Counter[str] = Counter()
    for record in rows.sample:
        for key, cell in record.items() if not isinstance(record.get("entities"), list) else ():
            if key != rows.text_key and isinstance(cell, str) and len(tags := _split(cell[:2000])) > 1:
                is_bare = "O" in tags and key.lower() in TAGS
                counts[key] += (
                    1 if is_bare or (all(map(is_tag, tags[:20])) and {"O", "B"} & {t[0] for t in tags}) else -1
                )
    return next((key for key, count in counts.most_common(1) if count > 0), None)


@once_per_file
def _scheme(rows: Rows) -> Scheme | None:
    lists = [tags for record in rows.sample if recognises(record, rows) for tags in _tag_lists(record, rows).values()]
    tags = [tag for tags in lists if isinstance(tags, list) for tag in tags if isinstance(tag, str)]
    return None if all(map(is_outside, tags)) else find_scheme(tags)


def read(record: dict[str, Any], rows: Rows) -> Record:
    lists = _tag_lists(record, rows)
    if key := words_key(record):
        words, raw_text = record[key], None if key == "text" else record.get("text")
    else:
        key = rows.text_key_of(record)
        words, raw_text = record[key].split(), record[key]
        if len(words) != len(tags := next(iter(lists.values()))) == len("".join(words)):  # A tag for each character.
            words = list("".join(words))
    rows.context.took(text=f"the words in {rows.describe(key)}", labels=f"the tags in {rows.describe(*lists)}")
    text, bounds = lay_out(words, raw_text, rows.context.notes)
    spans = []
    for name, tags in lists.items() if rows.context.reads_labels else ():
        if len(tags) != len(bounds):
            raise BadRecord(f'has {len(bounds)} words but {len(tags)} "{name}"')
        if not all(isinstance(tag, str) for tag in tags):
            raise BadRecord(f'has numbers for "{name}" and no names for them. Cast them to a ClassLabel, or use names')
        spans += decode([[tag] for tag in tags], _scheme(rows) or find_scheme(tags))
    return Record(text, spans, without(record, key, "text", *lists), words=bounds, from_tags=True)


def _tag_lists(record: dict[str, Any], rows: Rows) -> dict[str, Any]:
    if (key := _tags_cell(rows)) is not None and key in record:
        return {key: _split(str(record[key] or ""))}
    return {key: record[key] for key in (first_key(record, *TAGS), *[_NESTED_TAGS] * (_NESTED_TAGS in record))}


def _split(cell: str) -> list[str]:
    return re.findall(r"[^\s,]+", cell)
