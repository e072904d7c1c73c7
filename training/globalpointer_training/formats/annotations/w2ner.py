"""W2NER: {"sentence": [words], "ner": [{"index": [word numbers], "type"}]}."""

from typing import Any

from ..records import DISCONTINUOUS, Mention, Record, has_item_with, without
from ..words import lay_out
from .conventions import Conventions


def recognises(record: dict[str, Any], file: Conventions) -> bool:
    return isinstance(record.get("sentence"), list) and (
        record.get("ner") == [] or has_item_with(record, "ner", "index")
    )


def read(record: dict[str, Any], file: Conventions) -> Record:
    notes = file.context.notes
    file.context.took(text=f"the words in {file.describe('sentence')}", labels=f"the offsets in {file.describe('ner')}")
    text, words = lay_out(record["sentence"], None, notes)
    spans = []
    for entity in record["ner"]:
        indices = sorted(set(entity["index"]))
        if indices[-1] - indices[0] < len(indices):
            spans.append(Mention(indices[0], indices[-1], entity["type"]))
        else:
            notes[DISCONTINUOUS] += 1
    return Record(text, spans, without(record, "sentence", "ner", "word"), inclusive=True, words=words, from_tags=True)
