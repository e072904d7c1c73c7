"""W2NER: {"sentence": [words], "ner": [{"index": [word numbers], "type"}]}."""

from typing import Any

from ..records import DISCONTINUOUS, Mention, Notes, Record, without
from ..words import lay_out


def recognises(record: dict[str, Any]) -> bool:
    return isinstance(record.get("sentence"), list) and "ner" in record


def read(record: dict[str, Any], notes: Notes) -> Record:
    text, words = lay_out(record["sentence"], None, notes)
    spans = []
    for entity in record["ner"]:
        indices = sorted(set(entity["index"]))
        if indices[-1] - indices[0] < len(indices):
            spans.append(Mention(indices[0], indices[-1], entity["type"]))
        else:
            notes[DISCONTINUOUS] += 1
    return Record(text, spans, without(record, "sentence", "ner", "word"), inclusive=True, words=words, from_tags=True)
