"""spaCy's .spacy files. The entities are those of `doc.ents` and of every span group."""

import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from ...core.errors import InputError, import_extra
from ..context import Context
from ..records import BadRecord, Entry, Mention, Record


def entries(path: Path, context: Context) -> Iterator[Entry]:
    context.took(text="a Doc's", labels="its entities and span groups", document="a Doc")
    spacy = import_extra("spacy", "spacy")
    try:
        docs = spacy.tokens.DocBin().from_disk(path).get_docs(spacy.vocab.Vocab())
    except (ValueError, KeyError, TypeError, zlib.error) as error:
        raise InputError(f"{path} is not a valid .spacy file: {error}") from None
    for number, doc in enumerate(docs, 1):
        yield Entry(f"{path}, document {number}", partial(_record, doc, context))


def _record(doc: Any, context: Context) -> Record:
    """spaCy tells a word outside any entity from one that nobody has judged. Our documents cannot."""
    missing = sum(token.ent_iob == 0 for token in doc if not token.is_space)
    if missing and not doc.has_annotation("ENT_IOB") and not doc.spans:
        return Record(doc.text, [], rejection="documents with no annotation of entities were left out")
    if missing and doc.has_annotation("ENT_IOB") and context.annotated:
        raise BadRecord(
            f"is only partly annotated: {missing} words are marked as missing, and would be learned as no entity. "
            'Set them with doc.set_ents(doc.ents, default="outside"), or leave such documents out with --skip-bad'
        )
    spans = [*doc.ents, *(span for group in doc.spans.values() for span in group)]
    if unlabelled := sum(not span.label_ for span in spans):
        context.notes["spans with no label were left out"] += unlabelled
    triples = sorted({(span.start_char, span.end_char, span.label_) for span in spans if span.label_})
    return Record(doc.text, [Mention(*triple) for triple in triples], from_tags=True)
