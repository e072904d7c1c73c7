"""Tables with a document a row, from whatever file or data frame."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from ...core.errors import InputError
from .. import annotations as schemas
from ..annotations import span_lists, tagged
from ..context import Context
from ..records import RESERVED_KEYS, BadRecord, Entry, Placed, Record, as_text, feed_record, free_name, refuse
from ..spooling import sampled
from .headers import column_number, filled, find_header, find_name, obvious_text
from .literals import looks_like_literal, parse_literal

# A file that we wrote says under this name which column is the text, and which are the types.
MARKER = "globalpointer"

_LIST_COLUMNS = {*span_lists.LISTS, *span_lists.WORDS, *tagged.TAGS, "text", "annotated_labels", "relations"}


class Table(NamedTuple):
    source: str
    names: list[str]
    rows: Iterable[Placed]  # Lists of cells.
    marker: Mapping[str, Any] = {}


def with_header(source: str, rows: Iterable[Placed], context: Context, is_sheet: bool = False) -> Table:
    """The table in rows of cells that may start with a title, a header or neither."""
    sample, rows = sampled(rows)
    cells: list[Any] = [[] if isinstance(row, BadRecord) else row for _, row in sample]
    header = find_header(cells, context.options.text_column)
    for place, row in sample[: header or 1]:
        if isinstance(row, BadRecord):
            raise InputError(f"{place}: {row}.")
    used = max((index + 1 for row in cells[header:] for index, cell in enumerate(row) if filled([cell])), default=0)
    if header is None:
        width = used if is_sheet or not used else Counter(map(len, filter(filled, cells))).most_common(1)[0][0]
        number = column_number(context.options.text_column)
        names = ["text" if index == number else f"column_{index}" for index in range(1, width + 1)]
        context.took(document="a row, with no header")
    else:
        names = [*map(as_text, cells[header]), *[""] * (used - len(cells[header])) * is_sheet][:used]
        context.took(document="a row below the header")
        if above := sum(bool(filled(row)) for row in cells[:header]):
            context.notes["rows above the header were left out"] += above
        rows = islice(rows, header + 1, None)
    return Table(source, names, ((place, _fitted(row, len(names), is_sheet)) for place, row in rows if row or is_sheet))


def _fitted(row: Any, width: int, is_sheet: bool) -> Any:
    if isinstance(row, BadRecord) or len(row) == width:
        return row
    if filled(row[width:]) or (len(row) < width and filled(row) and not is_sheet):
        return BadRecord(f"has {len(row)} columns where the header has {width}")
    return [*row, *[None if is_sheet else ""] * width][:width]


def entries(table: Table, context: Context) -> Iterator[Entry]:
    context.has_fixed_columns = True
    if not table.names:
        return iter(())
    sample, rows = sampled(table.rows)
    cells = [row for _, row in sample if not isinstance(row, BadRecord)]
    text = _text_column(table, context)
    if text is not None and table.names[text].strip().lower() in _LIST_COLUMNS and _holds_words(text, cells):
        text = None
    holds_lists = [index != text and _holds_lists(name, index, cells) for index, name in enumerate(table.names)]
    keys = _keys(table.names, text, holds_lists)
    decode = partial(_decoded, keys, holds_lists)
    records = [record for record in map(decode, cells) if not isinstance(record, BadRecord)]
    text_key = None if text is None else keys[text]
    if text is None and not any(map(schemas.needs_no_text_key, records)):
        raise _no_text_column(table, cells, context)
    names = dict(zip(keys, table.names, strict=True))
    if not context.annotated:
        # Notes on labels that are not read would mislead.
        reader = schemas.RecordReader(records, replace(context, notes=Counter(), columns={}), text_key, names)
        return _feed_entries(rows, records, reader, decode, context)
    written = [key for key in keys if names[key] in table.marker.get("types", ())]
    decoded = ((place, decode(row)) for place, row in rows if isinstance(row, BadRecord) or filled(row))
    return schemas.entries(decoded, table.source, context, text_key, names, written)


def _text_column(table: Table, context: Context) -> int | None:
    wanted, names = context.options.text_column, table.names
    if (number := column_number(wanted)) is not None:
        return number - 1 if 0 < number <= len(names) else None
    name = find_name(names, wanted or table.marker.get("text", "\0"))
    if name is None and wanted is None:
        is_alone = len(names) == 1 and names != ["column_1"]
        name = obvious_text(names) or find_name(names, "tokens") or (names[0] if is_alone else None)
    return None if name is None else names.index(name)


def _no_text_column(table: Table, cells: list[list[Any]], context: Context) -> InputError:
    wanted, has_names = context.options.text_column, table.names[0] != "column_1" or not cells
    shown = table.names if has_names else [as_text(cell) for cell in next(filter(filled, cells), table.names)]
    listed = ", ".join(f"{number} {name[:40]!r}" for number, name in enumerate(shown[:100], 1))
    problem = "in which no column is obviously the text" if wanted is None else f"with no column {wanted!r}"
    return InputError(
        f"{table.source} is a table {problem}. Choose one with --text-column, by its name or number. "
        f"{'The columns are' if has_names else 'The first row holds'}: {listed}."
    )


def _our_name(name: str) -> str:
    return name.strip().lower().replace(" ", "_")


def _holds_words(index: int, cells: list[list[Any]]) -> bool:
    values = [row[index] for row in cells if filled([row[index]])]
    parsed = (parse_literal(value) if looks_like_literal(value) else value for value in values)
    return bool(values) and all(isinstance(value, list) for value in parsed)


def _holds_lists(name: str, index: int, cells: list[list[Any]]) -> bool:
    """Whether a column holds annotations. A feed may have a "label" or "entities" of its own."""
    values = [row[index] for row in cells if filled([row[index]])]
    if _our_name(name) in _LIST_COLUMNS:
        return any(isinstance(value, list | dict) or looks_like_literal(value) for value in values) or (
            not values and name.strip().lower() in ("entities", "spans", "annotated_labels")
        )
    return any(span_lists.has_spans(parse_literal(value)) for value in values if looks_like_literal(value))


def _keys(names: Sequence[str], text: int | None, holds_lists: Sequence[bool]) -> list[str]:
    """A key of its own for each column, whose name may be blank, repeated, or one that documents use."""
    keys: dict[str, None] = {}
    given = {name.strip() for name in names}
    for index, name in enumerate(map(str.strip, names)):
        is_ours = name.lower() == "text" if index == text else holds_lists[index] and _our_name(name) in _LIST_COLUMNS
        key = _our_name(name) if is_ours else name or f"column_{index + 1}"
        if key in keys or (key in RESERVED_KEYS and not is_ours):
            key = free_name(f"{key}_{index + 1}" if key in keys else f"{key}_input", {*keys, *given})
        keys[key] = None
    return list(keys)


def _decoded(keys: Sequence[str], holds_lists: Sequence[bool], row: Any) -> Any:
    if isinstance(row, BadRecord):
        return row
    record = dict(zip(keys, row, strict=True))
    for key, cell, is_list in zip(keys, row, holds_lists, strict=True):
        if is_list and not filled([cell]):
            record[key] = None if key == "annotated_labels" else []
        elif isinstance(cell, str) and (is_list or (key in span_lists.LISTS and cell.startswith(("[[", "[{", "[(")))):
            record[key] = parse_literal(cell)
            if isinstance(record[key], str) and (looks_like_literal(cell) or key in ("entities", "spans")):
                return BadRecord(f'has a "{key}" cell that is not valid JSON or a Python list: {cell!r:.60}')
    return record


def _feed_entries(
    rows: Iterable[Placed], sample: list[dict[str, Any]], reader: schemas.RecordReader, decode: Any, context: Context
) -> Iterator[Entry]:
    """Every row with all of its cells. Annotations go under other keys, so that no reader takes them for ours."""
    text_key, names = reader.text_key, reader.names
    annotations = {key for key in names if key in RESERVED_KEYS}
    for record in sample[:100]:
        with suppress(BadRecord):
            annotations |= {key for key in record.keys() - reader.read(record).extras.keys() if record[key] != []}
    keys = [free_name(f"{key}_input", names) if key in annotations - {text_key} else key for key in names]
    context.columns.update(zip(keys, names.values(), strict=True))
    if text_key:
        context.text_key = text_key
        context.took(text=reader.describe(text_key))

    def parse(row: list[Any]) -> Record:
        cells = dict(zip(keys, row, strict=True))
        return feed_record(cells[text_key] if text_key else reader.parse(decode(row)).text, cells)

    for place, row in rows:
        yield Entry(place, partial(refuse, str(row)) if isinstance(row, BadRecord) else partial(parse, row))
