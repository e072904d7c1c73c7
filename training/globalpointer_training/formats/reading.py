"""The one way from any source to checked documents."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from modeling_globalpointer.settings import MAX_TYPES

from ..core.document import Document, make_document
from ..core.errors import InputError
from .offsets import OffsetResolver
from .options import ReadingOptions
from .records import (
    DISCONTINUOUS,
    MAX_LABEL_CHARACTERS,
    NOT_SPANS,
    BadRecord,
    Mention,
    Notes,
    Record,
    summarise,
)
from .schemas.native import NO_ANNOTATION
from .sources import Opener, name_of

logger = logging.getLogger(__name__)

_SKIPPED = "bad records were skipped"
_BAD_RECORDS_SHOWN = 10


@dataclass
class DocumentReader:
    """Streams the documents of a source.

    Args:
        default_splits: The splits to try if `split` is not given.
        annotated: Whether annotations matter. If not, they are ignored, every task is kept and plain lines are texts.
        plain_lines: Whether plain lines are texts even so.
    """

    source: Any
    options: ReadingOptions = field(default_factory=ReadingOptions)
    default_splits: Sequence[str] = ("train",)
    annotated: bool = True
    plain_lines: bool = False
    notes: Notes = field(default_factory=Counter, init=False)
    suspicion: str | None = field(default=None, init=False)  # Known once all is read.

    @property
    def name(self) -> str:
        return name_of(self.source)

    def __iter__(self) -> Iterator[Document]:
        yield from (document for _, document in self.with_places())
        if self.suspicion:
            logger.warning(self.suspicion)

    def with_places(self) -> Iterator[tuple[str, Document]]:
        """Documents and where each stands in the source. The caller must act on `suspicion`."""
        self.notes.clear()
        needs_tags = self.annotated and not self.plain_lines
        opener = Opener(self.options, self.default_splits, needs_tags, self.notes)
        resolver = OffsetResolver(self.options.offsets, self.options.ends, self.notes)
        labels: set[str] = set()
        for place, parse in opener.entries(self.source):
            try:
                record = parse()
                if self.annotated and record.rejection:
                    self.notes[record.rejection] += 1
                    continue
                document = _document(record if self.annotated else record._replace(spans=[]), resolver)
            except BadRecord as error:
                self._skip(f"{place}: {error}.")
                continue
            labels.update(entity["label"] for entity in document["entities"])
            if len(labels) > MAX_TYPES:
                raise InputError(f"{place}: more entity types than the limit of {MAX_TYPES:,}. Are the labels ids?")
            yield place, document
        if suspicion := resolver.suspicion():
            self.suspicion = f"{self.name}: {suspicion}."
        for note in () if self.annotated else (NO_ANNOTATION, DISCONTINUOUS, NOT_SPANS):
            del self.notes[note]
        if self.notes:
            logger.warning(f"{self.name}: {summarise(self.notes)}.")

    def refuse_suspect_offsets(self) -> None:
        if self.suspicion:
            raise InputError(self.suspicion)

    def _skip(self, message: str) -> None:
        if not self.options.skip_bad:
            raise InputError(message) from None
        self.notes[_SKIPPED] += 1
        if self.notes[_SKIPPED] <= _BAD_RECORDS_SHOWN:
            logger.warning(f"Skipped {message}")


def _document(record: Record, resolver: OffsetResolver) -> Document:
    if not isinstance(record.text, str):
        raise BadRecord(f"has a text that is not a string: {record.text!r:.60}")
    record = record._replace(spans=[_checked(span) for span in record.spans])
    entities = [
        {"start": start, "end": end, "label": span.label, **span.extras}
        for span, (start, end) in zip(record.spans, resolver.resolve(record), strict=True)
    ]
    return make_document(record.text, entities, record.extras)


def _checked(span: Mention) -> Mention:
    offsets: tuple[Any, Any] = span[:2]  # Data frames turn whole numbers into floats.
    start, end = (int(value) if isinstance(value, float) and value.is_integer() else value for value in offsets)
    if type(start) is not int or type(end) is not int:
        raise BadRecord(f"has an entity whose offsets are not whole numbers: ({start!r:.30}, {end!r:.30})")
    label = str(span.label) if type(span.label) is int else span.label
    if not isinstance(label, str) or not label.strip() or len(label) > MAX_LABEL_CHARACTERS or min(label) < " ":
        raise BadRecord(f"has the label {label!r:.60}, which is not one line of 1 to {MAX_LABEL_CHARACTERS} characters")
    return Mention(start, end, label.strip(), span.quote if isinstance(span.quote, str) else None, span.extras)


def read_documents(source: Any, **options: Any) -> Iterator[Document]:
    """Stream documents as plain dicts. What they cannot hold is counted in one warning.

    Args:
        source: A file, a folder, "-" for standard input, a data set's name on the Hub, or an iterable of records.
    """
    return iter(DocumentReader(source, ReadingOptions.parse(options)))
