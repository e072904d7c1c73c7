"""The one way from any source to checked documents."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..errors import InputError
from .offsets import ENDS, UNITS, OffsetResolver
from .records import (
    DISCONTINUOUS,
    MAX_LABEL_CHARACTERS,
    MAX_TYPES,
    NOT_SPANS,
    BadRecord,
    Notes,
    Record,
    Span,
    summarise,
)
from .schemas.native import NO_ANNOTATION
from .sources import FORMATS, Opener, name_of

logger = logging.getLogger(__name__)

Document = dict[str, Any]

_SKIPPED = "bad records were skipped"
_BAD_RECORDS_SHOWN = 10


@dataclass
class DocumentReader:
    """Streams the documents of a source. `read_documents` describes the options.

    Args:
        default_splits: The splits to try if `split` is not given.
        annotated: Whether annotations matter. If not, they are ignored, every task is kept and plain lines are texts.
        plain_lines: Whether plain lines are texts even so.
    """

    source: Any
    format: str | None = None
    split: str | None = None
    subset: str | None = None
    offsets: str | None = None
    ends: str | None = None
    skip_bad: bool = False
    default_splits: Sequence[str] = ("train",)
    annotated: bool = True
    plain_lines: bool = False
    notes: Notes = field(default_factory=Counter, init=False)
    suspicion: str | None = field(default=None, init=False)  # Known once all is read.

    def __post_init__(self) -> None:
        for name, choices in (("format", FORMATS), ("offsets", UNITS), ("ends", ENDS)):
            if getattr(self, name) not in (None, *choices):
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}.")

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
        opener = Opener(self.format, self.split, self.subset, self.default_splits, needs_tags, self.notes)
        resolver = OffsetResolver(self.offsets, self.ends, self.notes)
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
        if not self.skip_bad:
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
    entities.sort(key=lambda entity: (entity["start"], -entity["end"]))
    _check_annotated_labels(record)
    document = {"text": record.text, "entities": entities}
    return document | {key: value for key, value in record.extras.items() if key not in document}


def _check_annotated_labels(record: Record) -> None:
    annotated = record.extras.get("annotated_labels")
    if annotated is None:
        return
    if not isinstance(annotated, list) or not all(isinstance(label, str) for label in annotated):
        raise BadRecord(f'has "annotated_labels" that are not a list of names: {annotated!r:.60}')
    if others := [span.label for span in record.spans if span.label not in annotated]:
        raise BadRecord(f'has an entity of the type {others[0]!r}, which its "annotated_labels" lack')


def _checked(span: Span) -> Span:
    offsets: tuple[Any, Any] = span[:2]  # Data frames turn whole numbers into floats.
    start, end = (int(value) if isinstance(value, float) and value.is_integer() else value for value in offsets)
    if type(start) is not int or type(end) is not int:
        raise BadRecord(f"has an entity whose offsets are not whole numbers: ({start!r:.30}, {end!r:.30})")
    label = str(span.label) if type(span.label) is int else span.label
    if not isinstance(label, str) or not label.strip() or len(label) > MAX_LABEL_CHARACTERS or min(label) < " ":
        raise BadRecord(f"has the label {label!r:.60}, which is not one line of 1 to {MAX_LABEL_CHARACTERS} characters")
    return Span(start, end, label.strip(), span.quote if isinstance(span.quote, str) else None, span.extras)


def read_documents(
    source: Any,
    *,
    format: str | None = None,
    split: str | None = None,
    subset: str | None = None,
    offsets: str | None = None,
    ends: str | None = None,
    skip_bad: bool = False,
) -> Iterator[Document]:
    """Stream documents as plain dicts. What they cannot hold is counted in one warning.

    Args:
        source: A file, a folder, "-" for standard input, a data set's name on the Hub, or an iterable of records.
        format: Overrides detection.
        split: The split of a data set or folder that has several. By default "train".
        subset: The configuration of a data set on the Hub.
        offsets: What the offsets count: "characters", "utf-16" or "bytes".
        ends: Whether ends are "exclusive" or "inclusive", if not as the format has it.
        skip_bad: Whether to count bad records and go on, instead of raising `InputError`.
    """
    return iter(DocumentReader(source, format, split, subset, offsets, ends, skip_bad))
