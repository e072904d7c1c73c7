"""spaCy's .spacy files. The entities are those of `doc.ents` and of every span group."""

import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from ..core.errors import InputError, import_extra
from .records import Entry, Mention, Notes, Record


def entries(path: Path, notes: Notes) -> Iterator[Entry]:
    spacy = import_extra("spacy", "spacy")
    try:
        docs = spacy.tokens.DocBin().from_disk(path).get_docs(spacy.vocab.Vocab())
    except (ValueError, KeyError, TypeError, zlib.error) as error:
        raise InputError(f"{path} is not a valid .spacy file: {error}") from None
    for number, doc in enumerate(docs, 1):
        yield Entry(f"{path}, document {number}", partial(_record, doc, notes))


def _record(doc: Any, notes: Notes) -> Record:
    spans = [*doc.ents, *(span for group in doc.spans.values() for span in group)]
    if unlabelled := sum(not span.label_ for span in spans):
        notes["spans with no label were left out"] += unlabelled
    triples = sorted({(span.start_char, span.end_char, span.label_) for span in spans if span.label_})
    return Record(doc.text, [Mention(*triple) for triple in triples], from_tags=True)
