"""Documents as a table: the input's columns, then one for each type."""

import codecs
import csv
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, TextIO

from ..core.document import Document, displaced_key, has_relations
from .containers import excel, parquet
from .containers.headers import describes_row
from .containers.markers import Marker, escaped
from .context import Context
from .records import PREDICTED, TEXT_AS_GIVEN, Notes, as_text, free_name, without
from .spooling import spooled
from .values import SEPARATOR

TABLE_FORMATS = ("csv", "tsv", "xlsx", "parquet")

_NOT_COLUMNS = ("text", "entities", TEXT_AS_GIVEN)


def type_columns(labels: Sequence[str], names: Iterable[str]) -> list[str]:
    taken = {name.strip() for name in names}
    return [free_name(label, taken | {*labels} - {label}, PREDICTED) for label in labels]


def texts_by_type(document: Document) -> dict[str, list[str]]:
    texts: dict[str, list[str]] = {}
    for entity in sorted(document["entities"], key=lambda entity: (entity["start"], -entity["end"])):
        texts.setdefault(entity["label"], []).append(document["text"][entity["start"] : entity["end"]])
    return texts


def quoted_relations(document: Document) -> list[tuple[str, str, str]]:
    """Each as its head's text, its label and its tail's text, since a table has no entities to number."""
    quotes = [document["text"][entity["start"] : entity["end"]] for entity in document["entities"]]
    return [(quotes[each["head"]], each["label"], quotes[each["tail"]]) for each in document["relations"]]


def write_table(
    documents: Iterable[Document], stream: TextIO, to: str, source: Any, labels: Sequence[str] | None, notes: Notes
) -> None:
    """`source` is the documents' reader, if any. Where it or `labels` leave columns open, all is read first."""
    stream_of_documents = iter(documents)
    first = list(islice(stream_of_documents, 1))
    context = source.context if source else Context(None)
    keys: dict[str, None] = {}
    found: set[str] = set()
    formulas: set[bool] = set()

    def look(document: Document) -> None:
        keys.update(dict.fromkeys(document))
        found.update(entity["label"] for entity in document["entities"])
        cells = [*without(document, "entities").values(), *chain(*texts_by_type(document).values())]
        formulas.update(escaped(cell) != cell for cell in cells if isinstance(cell, str))

    documents = chain(first, stream_of_documents)
    if labels is None or not context.has_fixed_columns:
        documents = spooled(documents, look)
    elif first:
        look(first[0])
    columns = {} if context.text_key in context.columns else {"text": "text"}
    for key, name in context.columns.items():  # A column keeps its cells, also where an answer has taken its key.
        is_displaced = displaced_key(key) in keys and displaced_key(key) not in context.columns
        columns[displaced_key(key) if is_displaced else key] = name
    added = [key for key in keys if key not in {*columns, *_NOT_COLUMNS}]
    columns |= {key: free_name(key, columns.values(), PREDICTED) for key in added}
    types = [*(labels or []), *sorted(found.difference(labels or []))]
    inputs = list(columns.values())
    marker = Marker(columns.get(context.text_key, "text"), type_columns(types, inputs), inputs)
    rows = _rows(documents, list(columns), types, to == "parquet", notes)
    if to == "parquet":
        parquet.write(stream.buffer, rows, marker, context.schema if context.has_fixed_columns else None)
    elif to == "xlsx":
        excel.write(stream.buffer, rows, marker)
    else:
        # Converted labels need no marker if their names tell them from the other columns, and nothing is escaped.
        is_plain = labels is None and all(map(describes_row, inputs)) and not any(map(describes_row, types))
        is_plain &= True not in formulas and all(escaped(name) == name for name in (*inputs, *types))
        _write_delimited(stream, "," if to == "csv" else "\t", rows, marker, with_marker=not is_plain)


def _write_delimited(
    stream: Any, separator: str, rows: Iterable[Sequence[Any]], marker: Marker, with_marker: bool
) -> None:
    """The marker is the name of one more column, whose cells are empty: a spreadsheet keeps that through any edit."""
    if stream is sys.stdout and hasattr(stream, "buffer"):  # On Windows it would turn each CRLF into CR CRLF.
        stream.flush()
        stream = codecs.getwriter(stream.encoding)(stream.buffer, stream.errors or "strict")
    writer = csv.writer(stream, delimiter=separator)
    writer.writerow([*map(escaped, (*marker.inputs, *marker.types)), *[str(marker)] * with_marker])
    writer.writerows([*(escaped(as_text(cell)) for cell in row), *[""] * with_marker] for row in rows)


def _rows(
    documents: Iterable[Any], keys: list[str], types: list[str], as_lists: bool, notes: Notes
) -> Iterator[list[Any]]:
    for document in documents:
        texts = texts_by_type(document)
        lists = [texts.pop(label, []) for label in types]
        if texts:
            notes["entities of types with no column were left out"] += sum(map(len, texts.values()))
        if not as_lists and (joined := sum(SEPARATOR in text for each in lists for text in each)):
            notes[f"entities hold {SEPARATOR!r}, and will read as several"] += joined
        cells = document | {"text": document.get(TEXT_AS_GIVEN, document["text"])}
        if has_relations(document):
            cells["relations"] = SEPARATOR.join(map(" → ".join, quoted_relations(document)))
        yield [*map(cells.get, keys), *(lists if as_lists else map(SEPARATOR.join, lists))]
