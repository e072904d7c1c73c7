"""The one way from any source to checked documents."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, product
from typing import Any, NamedTuple

from modeling_globalpointer.settings import MAX_TYPES

from ..core.document import Document, make_document
from ..core.errors import InputError
from .annotations.label_studio import UNNAMED_RELATIONS
from .annotations.span_lists import NO_ANNOTATION
from .context import Context
from .offsets import OffsetResolver
from .options import ReadingOptions
from .records import (
    DISCONTINUOUS,
    LOOSE_RELATIONS,
    MAX_LABEL_CHARACTERS,
    NOT_SPANS,
    BadRecord,
    Mention,
    Notes,
    Record,
    summarise,
    without,
)
from .sources import Opener, name_of
from .spooling import spooled
from .tasks import merge_tasks
from .values import place_values

logger = logging.getLogger(__name__)

_SKIPPED = "bad records were skipped"
_BAD_RECORDS_SHOWN = 10


class _Read(NamedTuple):
    place: str
    document: Document
    lost: frozenset[str] = frozenset()  # Types with a value that was not found.
    stated: frozenset[str] | None = None  # The only types that were labelled, if empty cells say nothing.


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
    suspicion: str | None = field(default=None, init=False)  # Known once all is read.
    types: set[str] = field(default_factory=set, init=False)  # So are these, also those that are only a column.

    def __post_init__(self) -> None:
        self.context = Context(self.options, self.annotated)

    @property
    def name(self) -> str:
        return name_of(self.source)

    @property
    def notes(self) -> Notes:
        return self.context.notes

    @property
    def interpretation(self) -> str:
        """What was taken for the text, the labels and the breaks between documents, so far."""
        return self.context.interpretation

    def __iter__(self) -> Iterator[Document]:
        document = None
        for _, document in self.with_places():
            yield document
        if document is None:
            logger.warning(f"{self.name} is empty: it holds no documents.")
        if self.suspicion:
            logger.warning(self.suspicion)

    def with_places(self) -> Iterator[tuple[str, Document]]:
        """Documents and where each stands in the source. The caller must act on `suspicion`."""
        self.context = Context(self.options, self.annotated)
        resolver, types = OffsetResolver(self.options.offsets, self.options.ends, self.notes), self.types
        stream = self._documents(resolver, types)
        for read in stream:
            if not read.lost and read.stated is None:
                yield read.place, read.document
            else:  # To leave a type unannotated, all the others must be known.
                for place, document, lost, stated in spooled(chain([read], stream), lambda _: None):
                    yield place, _labelled_for(document, (types if stated is None else stated) - lost, types)
        if doubt := resolver.doubt():
            raise InputError(f"{self.name}: {doubt}.")
        if suspicion := resolver.suspicion():
            self.suspicion = f"{self.name}: {suspicion}."
        for note in () if self.annotated else (NO_ANNOTATION, DISCONTINUOUS, NOT_SPANS, UNNAMED_RELATIONS):
            del self.notes[note]
        if self.notes:
            logger.warning(f"{self.name}: {summarise(self.notes)}.")

    def count_records(self, most: int) -> int:
        """Counts up to `most`, which reads the source once more."""
        entries = self._opener(Context(self.options, self.annotated)).entries(self.source)
        return sum(1 for _ in zip(range(most), entries, strict=False))

    def _opener(self, context: Context) -> Opener:
        return Opener(context, self.default_splits, needs_tags=self.annotated and not self.plain_lines)

    def _records(self) -> Iterator[tuple[str, Record]]:
        for place, parse in self._opener(self.context).entries(self.source):
            try:
                record = parse()
            except BadRecord as error:
                self._skip(f"{place}: {error}.")
                continue
            if not self.annotated:
                yield place, record._replace(spans=[], values=None, task=None, arrows=())
            elif record.rejection:
                self.notes[record.rejection] += 1
            else:
                yield place, record

    def _documents(self, resolver: OffsetResolver, types: set[str]) -> Iterator[_Read]:
        """Adds the source's types to `types` as it goes."""
        for place, record in merge_tasks(self._records(), self.notes):
            try:
                read = self._read(place, record, resolver)
            except BadRecord as error:
                self._skip(f"{place}: {error}.")
                continue
            types.update((entity["label"] for entity in read.document["entities"]), record.values or ())
            if len(types) > MAX_TYPES:
                raise InputError(f"{place}: more entity types than the limit of {MAX_TYPES:,}. Are the labels ids?")
            yield read

    def _read(self, place: str, record: Record, resolver: OffsetResolver) -> _Read:
        if not isinstance(record.text, str):
            raise BadRecord(f"has a text that is not a string: {record.text!r:.60}")
        if record.values is None:
            return _Read(place, _document(record, resolver, self.notes))
        stated = frozenset(label for label, values in record.values.items() if values is not None)
        if isinstance(relations := record.extras.get("relations"), list) and relations:
            self.notes[LOOSE_RELATIONS] += len(relations)
            record = record._replace(extras=without(record.extras, "relations"))
        spans, lost = place_values(record, place, self.context)
        document = _document(record._replace(spans=spans, from_tags=True, unit="characters"), resolver, self.notes)
        return _Read(place, document, frozenset(lost), stated if self.options.empty_cells == "unannotated" else None)

    def refuse_suspect_offsets(self) -> None:
        if self.suspicion:
            raise InputError(self.suspicion)

    def _skip(self, message: str) -> None:
        if not self.options.skip_bad:
            raise InputError(message) from None
        self.notes[_SKIPPED] += 1
        if self.notes[_SKIPPED] <= _BAD_RECORDS_SHOWN:
            logger.warning(f"Skipped {message}")


def _labelled_for(document: Document, labels: Iterable[str], types: set[str]) -> Document:
    if (kept := set(labels)) != types:
        given = document.get("annotated_labels")
        document["annotated_labels"] = sorted(kept if given is None else kept.intersection(given))
    return document


def _document(record: Record, resolver: OffsetResolver, notes: Notes) -> Document:
    record = record._replace(spans=[_checked(span) for span in record.spans])
    entities = [
        {"start": start, "end": end, "label": span.label, **span.extras}
        for span, (start, end) in zip(record.spans, resolver.resolve(record), strict=True)
    ]
    relations = {"relations": _relations(record, notes)} if record.arrows else {}
    return make_document(record.text, entities, {**record.extras, **relations})


def _relations(record: Record, notes: Notes) -> list[dict[str, Any]]:
    """One key may stand for several entities, as when a region has two labels."""
    numbers, relations = defaultdict(list), list[dict[str, Any]]()
    for number, span in enumerate(record.spans):
        if span.key is not None:
            numbers[repr(span.key)].append(number)
    for head, tail, label in record.arrows:
        if not (pairs := list(product(numbers[repr(head)], numbers[repr(tail)]))):
            notes[LOOSE_RELATIONS] += 1
        relations += [{"head": first, "tail": second, "label": _checked_label(label)} for first, second in pairs]
    return relations


def _checked(span: Mention) -> Mention:
    offsets: tuple[Any, Any] = span[:2]  # Data frames turn whole numbers into floats.
    start, end = (int(value) if isinstance(value, float) and value.is_integer() else value for value in offsets)
    if type(start) is not int or type(end) is not int:
        raise BadRecord(f"has an entity whose offsets are not whole numbers: ({start!r:.30}, {end!r:.30})")
    quote = span.quote if isinstance(span.quote, str) else None
    return Mention(start, end, _checked_label(span.label), quote, span.extras, span.key)


def _checked_label(label: Any) -> str:
    label = str(label) if type(label) is int else label
    if not isinstance(label, str) or not label.strip() or len(label) > MAX_LABEL_CHARACTERS or min(label) < " ":
        raise BadRecord(f"has the label {label!r:.60}, which is not one line of 1 to {MAX_LABEL_CHARACTERS} characters")
    return label.strip()


def read_documents(source: Any, **options: Any) -> Iterator[Document]:
    """Stream documents as plain dicts. What they cannot hold is counted in one warning.

    Args:
        source: A file, a folder, "-" for standard input, a data set's name on the Hub, a DataFrame, or an iterable
            of records.
    """
    return iter(DocumentReader(source, ReadingOptions.parse(options)))
