"""Documents as a table: the input's columns, then one for each type, and last the entities' places."""

import codecs
import csv
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, TextIO

from ..core.document import Document, displaced_key, has_relations
from .containers import excel, parquet
from .containers.headers import describes_row
from .containers.markers import PLACES, PROBABILITY, Marker, escaped, places_cell
from .context import Context
from .matching import Bounds, fold
from .records import PREDICTED, TEXT_AS_GIVEN, WORD_BOUNDS, Notes, as_text, attempt, free_name, without
from .spooling import spooled
from .values import SEPARATOR, locate_values, share_out, values_by_type

TABLE_FORMATS = ("csv", "tsv", "xlsx", "parquet")

_NOT_COLUMNS = ("text", "entities", TEXT_AS_GIVEN, WORD_BOUNDS, PLACES)


def type_columns(labels: Sequence[str], names: Iterable[str]) -> list[str]:
    taken = {name.strip() for name in names}
    return [free_name(label, taken | {*labels} - {label}, PREDICTED) for label in labels]


def places_by_type(document: Document) -> dict[str, list[Bounds]]:
    places: dict[str, list[Bounds]] = {}
    for entity in sorted(document["entities"], key=lambda entity: (entity["start"], -entity["end"])):
        places.setdefault(entity["label"], []).append((entity["start"], entity["end"]))
    return places


def texts_by_type(document: Document) -> dict[str, list[str]]:
    text = document["text"]
    return {label: [text[start:end] for start, end in own] for label, own in places_by_type(document).items()}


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
    # Converted labels need no marker if the table reads back without one.
    is_plain = labels is None and to in ("csv", "tsv")

    def look(document: Document) -> None:
        nonlocal is_plain
        keys.update(dict.fromkeys(document))
        found.update(entity["label"] for entity in document["entities"])
        is_plain = is_plain and attempt(_reads_back_plainly, document) is True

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
    names = [*inputs, *marker.types, PLACES]
    # A type's probabilities stand beside it, so that fifty of them do not come between a title and its entities.
    ranks = {f"{label}{PROBABILITY}": (1, number, 1) for number, label in enumerate(types)}
    ranked = [ranks.get(key, (0,)) if key in added else (0,) for key in columns]
    ranked += [(1, number, 0) for number in range(len(types) + 1)]
    order = sorted(range(len(names)), key=ranked.__getitem__)
    header = [names[index] for index in order]
    rows = ([row[index] for index in order] for row in _rows(documents, list(columns), types, to == "parquet", notes))
    if to == "parquet":
        parquet.write(stream.buffer, header, rows, marker, context.schema if context.has_fixed_columns else None)
    elif to == "xlsx":
        excel.write(stream.buffer, header, rows, marker)
    elif is_plain and _are_clear(inputs, types):
        _write_delimited(stream, to, (row[:-1] for row in chain([header], rows)))
    else:  # With no metadata, the marker is a column's name: a spreadsheet keeps that through any edit.
        _write_delimited(stream, to, chain([[*header[:-1], str(marker)]], rows))


def _are_clear(inputs: Sequence[str], types: Sequence[str]) -> bool:
    """Whether their names alone tell the types from the other columns."""
    is_told = all(map(describes_row, inputs)) and not any(map(describes_row, types))
    return is_told and all(escaped(name) == name for name in (*inputs, *types))


def _reads_back_plainly(document: Document) -> bool:
    """Whether no cell is escaped or a copy of the text, and a search for the values gives just its entities."""
    text, cells = document["text"], {label: SEPARATOR.join(own) for label, own in texts_by_type(document).items()}
    strings = [cell for cell in (*without(document, "entities").values(), *cells.values()) if isinstance(cell, str)]
    if any(escaped(cell) != cell for cell in strings) or fold(text) in map(fold, cells.values()):
        return False
    if cells and not text.isprintable():  # A reader may take its quoting for stray quotation marks.
        return False
    spans = sorted((entity["start"], entity["end"], entity["label"]) for entity in document["entities"])
    values = {label: own for item in cells.items() for label, own in values_by_type(*item).items()}
    found, _ = locate_values(text, values)
    has_rivals = len({places for _, places in found}) < len(found)  # The columns' order would then decide.
    return not has_rivals and sorted(span[:3] for span in share_out(found)) == spans


def _write_delimited(stream: Any, to: str, rows: Iterable[Sequence[Any]]) -> None:
    if stream is sys.stdout and hasattr(stream, "buffer"):  # On Windows it would turn each CRLF into CR CRLF.
        stream.flush()
        stream = codecs.getwriter(stream.encoding)(stream.buffer, stream.errors or "strict")
    writer = csv.writer(stream, delimiter="," if to == "csv" else "\t")
    writer.writerows([escaped(as_text(cell)) for cell in row] for row in rows)


def _rows(
    documents: Iterable[Any], keys: list[str], types: list[str], as_lists: bool, notes: Notes
) -> Iterator[list[Any]]:
    for document in documents:
        text, left = document["text"], places_by_type(document)
        places = {label: left.pop(label, []) for label in types}
        if left:
            notes["entities of types with no column were left out"] += sum(map(len, left.values()))
        lists = [[text[start:end] for start, end in own] for own in places.values()]
        cells = document | {"text": document.get(TEXT_AS_GIVEN, text)}
        if has_relations(document):
            cells["relations"] = SEPARATOR.join(map(" → ".join, quoted_relations(document)))
        yield [*map(cells.get, keys), *(lists if as_lists else map(SEPARATOR.join, lists)), places_cell(text, places)]
