"""spaCy's .spacy files. The entities are those of `doc.ents` and of every span group."""

import zlib
from collections.abc import Iterator
from typing import Any

from ...core.errors import InputError, import_extra
from ..containers.files import File
from ..containers.limits import refuse_bomb
from ..context import Context
from ..records import BadRecord, Mention, Placed, Record, attempt

_PACKED_AT_ONCE = 2**14  # It unpacks to 17 MB at most.


def fits(file: File) -> bool:
    return file.suffix == ".spacy"


def read(file: File) -> Iterator[Placed]:
    file.context.took(text="a Doc's", labels="its entities and span groups", document="a Doc")
    spacy = import_extra("spacy", "spacy")
    try:
        _refuse_bomb(packed := file.stream.read())
        docs = spacy.tokens.DocBin().from_bytes(packed).get_docs(spacy.vocab.Vocab())
    except BadRecord as error:
        raise InputError(f"{file.name} {error}.") from None
    except (ValueError, KeyError, TypeError, zlib.error) as error:
        raise InputError(f"{file.name} is not a valid .spacy file: {error}") from None
    return ((f"{file.name}, document {n}", attempt(_record, doc, file.context)) for n, doc in enumerate(docs, 1))


def _refuse_bomb(packed: bytes) -> None:
    """spaCy unpacks the whole file at once."""
    stream, size = zlib.decompressobj(), 0
    for start in range(0, len(packed), _PACKED_AT_ONCE):
        refuse_bomb(len(packed), size := size + len(stream.decompress(packed[start : start + _PACKED_AT_ONCE])))


def _record(doc: Any, context: Context) -> Record:
    """spaCy tells a word outside any entity from one that nobody has judged. Our documents cannot."""
    words = [(token.idx, token.idx + len(token)) for token in doc]
    missing = sum(token.ent_iob == 0 for token in doc if not token.is_space)
    if missing and not doc.has_annotation("ENT_IOB") and not doc.spans:
        return Record(doc.text, [], words=words, rejection="documents with no annotation of entities were left out")
    if missing and doc.has_annotation("ENT_IOB") and context.reads_labels:
        raise BadRecord(
            f"is only partly annotated: {missing} words are marked as missing, and would be learned as no entity. "
            'Set them with doc.set_ents(doc.ents, default="outside"), or leave such documents out with --skip-bad'
        )
    spans = [*doc.ents, *(span for group in doc.spans.values() for span in group)]
    if unlabelled := sum(not span.label_ for span in spans):
        context.notes["spans with no label were left out"] += unlabelled
    triples = sorted({(span.start, span.end, span.label_) for span in spans if span.label_})
    return Record(doc.text, [Mention(*triple) for triple in triples], words=words, from_tags=True)
