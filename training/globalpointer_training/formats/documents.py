"""Labelled documents: the one way from any source to checked entities."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, product
from typing import Any, NamedTuple

from modeling_globalpointer.text.settings import MAX_TYPES

from ..core.document import Document, make_document
from ..core.errors import InputError
from ..core.outputs import Source, protect_inputs
from ..core.signatures import group, with_options
from .annotations.label_columns import labelled_records
from .containers.rows import Rows
from .context import Context
from .matching import fold
from .offsets import OffsetResolver
from .options import ReadingOptions, WritingOptions
from .records import (
    LOOSE_RELATIONS,
    NO_LABEL,
    WORD_BOUNDS,
    Arrow,
    BadRecord,
    Mention,
    Notes,
    Placed,
    Record,
    as_text,
    attempt,
    is_label,
    without,
)
from .sources import Reader
from .spooling import grouped, spooled
from .values import place_values
from .words import check_words, word_keys
from .writing import write_with_progress

logger = logging.getLogger(__name__)


class _Read(NamedTuple):
    document: Document
    lost: frozenset[str] = frozenset()  # Types with a value that was not found.
    stated: frozenset[str] | None = None  # The only types that were labelled, if empty cells say nothing.


class DocumentReader(Reader):
    """Streams the labelled documents of a source. Whoever calls `with_places` must act on `suspicion`.

    Args:
        plain_lines: Whether a file in no labelled format holds one text a line.
        not_types: Columns that are never taken for types, such as a model's context. It may be set until reading.
        keeps_words: Whether a document that came as words says where they lie.
    """

    def __init__(
        self,
        source: Any,
        options: ReadingOptions | None = None,
        default_splits: Sequence[str] = ("train",),
        plain_lines: bool = False,
        not_types: Iterable[str | None] = (),
        keeps_words: bool = False,
    ) -> None:
        self.plain_lines, self.not_types, self.keeps_words = plain_lines, list(not_types), keeps_words
        super().__init__(source, options, default_splits)
        self.suspicion: str | None = None  # Known once all is read.
        self.types: set[str] = set()  # So are these, also those that are only a column.
        self.names_types = False  # Whether it has a column or a key for each type that it was labelled for.

    def __iter__(self) -> Iterator[Document]:
        yield from super().__iter__()
        if self.suspicion:
            logger.warning(self.suspicion)

    def refuse_suspect_offsets(self) -> None:
        if self.suspicion:
            raise InputError(self.suspicion)

    def _new_context(self) -> Context:
        not_types = set(filter(None, self.not_types))
        return Context(self.options, reads_labels=True, needs_labels=not self.plain_lines, not_types=not_types)

    def _from_rows(self, rows: Rows) -> Iterator[Placed]:
        return labelled_records(rows)

    def _documents(self, records: Iterator[tuple[str, Record]]) -> Iterator[tuple[str, Document]]:
        resolver = OffsetResolver(self.options.offsets, self.options.ends, self.notes)
        merged = _one_for_each_task(self._accepted(records), self.notes)
        stream = self._good((place, attempt(self._read, record, place, resolver)) for place, record in merged)
        for place, read in stream:
            if not read.lost and read.stated is None:
                yield place, read.document
            else:  # To leave a type unannotated, all the others must be known.
                rest = spooled(chain([(place, read)], stream))
                yield from ((place, _labelled_for(read, self.types)) for place, read in rest)
        if doubt := resolver.doubt():
            raise InputError(f"{self.name}: {doubt}.")
        if suspicion := resolver.suspicion():
            self.suspicion = f"{self.name}: {suspicion}."

    def _accepted(self, records: Iterator[tuple[str, Record]]) -> Iterator[tuple[str, Record]]:
        for place, record in records:
            if record.rejection:
                self.notes[record.rejection] += 1
            else:
                yield place, record

    def _read(self, record: Record, place: str, resolver: OffsetResolver) -> _Read:
        if not isinstance(record.text, str):
            raise BadRecord(f"has a text that is not a string: {record.text!r:.60}")
        check_words(record.text, record.extras.get(WORD_BOUNDS))
        if self.keeps_words:
            record = record._replace(extras={**record.extras, **word_keys(record)})
        lost, stated = set[str](), None
        if record.values is not None:
            self.names_types = True
            if isinstance(relations := record.extras.get("relations"), list) and relations:
                self.notes[LOOSE_RELATIONS] += len(relations)
                record = record._replace(extras=without(record.extras, "relations"))
            if self.options.empty_cells == "unannotated":
                stated = frozenset(label for label, values in (record.values or {}).items() if values is not None)
            spans, lost = place_values(record, place, self.context)
            record = record._replace(spans=spans, from_tags=True, unit="characters")
            record = _with_nearest_ends(record) if record.arrows else record
        document = _document(record, resolver, self.notes)
        self.types.update((entity["label"] for entity in document["entities"]), record.values or ())
        if len(self.types) > MAX_TYPES:
            raise InputError(f"{place}: more entity types than the limit of {MAX_TYPES:,}. Are the labels ids?")
        return _Read(document, frozenset(lost), stated)


def _one_for_each_task(records: Iterator[tuple[str, Record]], notes: Notes) -> Iterator[tuple[str, Record]]:
    """Some exports have several records for one text: one for each annotator, or for each type.

    Records stream until one belongs to such a task. Its others may stand anywhere, so the rest is then read first.
    """
    for item in records:
        if item[1].task is None:
            yield item
        else:
            groups = grouped(chain([item], records), lambda each: each[1].task and each[1].task.key)
            yield from (group[0] if len(group) == 1 else _merged(group, notes) for group in groups)


def _merged(group: list[tuple[str, Record]], notes: Notes) -> tuple[str, Record]:
    place, record = group[0]
    if record.task and record.task.rank is None:
        spans = {repr(span[:3]): span for _, each in group for span in each.spans}
        values: dict[str, Any] = {}
        for label, found in (item for _, each in group for item in (each.values or {}).items()):
            values[label] = (
                list(dict.fromkeys([*(values.get(label) or []), *found])) if found else values.get(label, found)
            )
        return place, record._replace(spans=list(spans.values()), values=None if record.values is None else values)
    place, record = max(group, key=lambda item: (item[1].task and item[1].task.rank) or ())
    chosen = {repr(span[:3]) for span in record.spans}
    if others := sum(bool(each.spans) and {repr(span[:3]) for span in each.spans} != chosen for _, each in group):
        notes["differing annotations of a text were left out, for its newest or fullest"] += others
    return place, record


def _with_nearest_ends(record: Record) -> Record:
    """A relation that names its ends joins the two of their occurrences that lie nearest to each other."""
    spans = [span._replace(key=span[:3]) for span in record.spans]
    named = defaultdict(list)
    for span in spans:
        named[span.label, fold(record.text[span.start : span.end])].append(span.key)
    arrows = []
    for head, tail, label in record.arrows or ():
        pairs = product(*(named[str(kind).strip(), fold(as_text(name))] for kind, name in (head, tail)))
        ends = min(pairs, key=lambda pair: (pair[0] == pair[1], abs(pair[0][0] - pair[1][0])), default=(None, None))
        arrows.append(Arrow(ends[0], ends[1], label))
    return record._replace(spans=spans, arrows=arrows)


def _labelled_for(read: _Read, types: set[str]) -> Document:
    kept = set(types if read.stated is None else read.stated) - read.lost
    if kept != types:
        given = read.document.get("annotated_labels")
        read.document["annotated_labels"] = sorted(kept if given is None else kept.intersection(given))
    return read.document


def _document(record: Record, resolver: OffsetResolver, notes: Notes) -> Document:
    record = record._replace(spans=[_checked(span) for span in record.spans])
    entities = [
        {"start": start, "end": end, "label": span.label, **span.extras}
        for span, (start, end) in zip(record.spans, resolver.resolve(record), strict=True)
    ]
    relations = {"relations": _relations(record, notes)} if record.arrows is not None else {}
    return make_document(record.text, entities, {**record.extras, **relations})


def _relations(record: Record, notes: Notes) -> list[dict[str, Any]]:
    """One key may stand for several entities, as when a region has two labels."""
    numbers, relations = defaultdict(list), list[dict[str, Any]]()
    for number, span in enumerate(record.spans):
        if span.key is not None:
            numbers[repr(span.key)].append(number)
    for head, tail, label in record.arrows or ():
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
    if not is_label(label):
        raise BadRecord(f"has the label {label!r:.60}, which {NO_LABEL}")
    return label.strip()


@with_options
def read_documents(source: Any, *, reading: ReadingOptions) -> Iterator[Document]:
    """Stream documents as plain dicts. What they cannot hold is counted in one warning.

    Args:
        source: A file, a folder, "-" for standard input, a data set's name on the Hub, a DataFrame, or an iterable
            of records.
    """
    return iter(DocumentReader(source, reading))


@with_options
def convert(
    data: Any, output: Source | None = None, *, reading: ReadingOptions, writing: WritingOptions = group("to")
) -> None:
    """Rewrite any source that `read_documents` takes in another format."""
    protect_inputs(output, data)
    reader = DocumentReader(data, reading, keeps_words=True)
    write_with_progress(reader, replace(writing, output=output), reader)
