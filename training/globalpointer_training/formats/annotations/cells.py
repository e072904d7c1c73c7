"""A table's columns that hold lists: offsets, words or tags."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ...core.errors import InputError
from ..containers.headers import filled
from ..containers.literals import looks_like_literal, parse_literal
from ..containers.markers import PLACES
from ..containers.rows import Rows
from ..records import PREDICTED, BadRecord, as_text, attempt
from . import kinds
from .span_lists import has_spans, words_key
from .tools import LISTS, TAGS, WORDS

_LIST_COLUMNS = {*LISTS, *WORDS, *TAGS, "text", "annotated_labels", "relations"}


def with_lists(rows: Rows) -> tuple[Rows, Callable[[dict[str, Any]], dict[str, Any]]]:
    """The table with those cells parsed and under the keys that JSON would have, and what does that to one row."""
    if not rows.names:
        return rows, lambda record: record
    others = [key for key, name in rows.names.items() if key != rows.text_key and name not in rows.marker.types]
    lists = {key for key in others if _holds_lists(key, rows)}
    keys = {key: key for key in rows.names}
    for key, name in rows.names.items():
        if key in lists and _our_name(name) in _LIST_COLUMNS - {*keys.values()}:
            keys[key] = _our_name(name)
    # If the input had a column "incomplete", the one that `prelabel` added to it counts.
    if flags := sorted((key for key in keys if re.fullmatch(f"incomplete({PREDICTED})*", key.lower())), key=len):
        keys |= {key: f"{key}_input" for key in flags} | {flags[-1]: "incomplete"}

    def decode(row: dict[str, Any]) -> dict[str, Any]:
        return {keys[key]: _decoded(cell, keys[key], key in lists) for key, cell in row.items()}

    sample = [row for each in rows.sample if isinstance(row := attempt(decode, each), dict)]
    if rows.text_key is None and not any(words_key(row) or kinds.holds_text(row, rows) for row in sample):
        raise _no_text_column(rows)
    items = (
        (place, attempt(decode, row)) for place, row in rows.items if isinstance(row, BadRecord) or _has_cells(row)
    )
    return replace(
        rows, items=items, sample=sample, names={keys[key]: name for key, name in rows.names.items()}
    ), decode


def _has_cells(row: dict[str, Any]) -> bool:
    return any(as_text(cell).strip() for key, cell in row.items() if key != PLACES)


def _our_name(name: str) -> str:
    return name.strip().lower().replace(" ", "_")


def _holds_lists(key: str, rows: Rows) -> bool:
    """A feed may have a "label" or "entities" of its own."""
    name, values = _our_name(rows.names[key]), [row[key] for row in rows.sample if filled([row[key]])]
    if name not in _LIST_COLUMNS:
        return any(has_spans(parse_literal(value)) for value in values if looks_like_literal(value))
    if not values:
        return name in ("entities", "spans", "annotated_labels")
    return any(isinstance(value, list | dict) or looks_like_literal(value) for value in values)


def _decoded(cell: Any, key: str, is_list: bool) -> Any:
    if is_list and not filled([cell]):
        return None if key == "annotated_labels" else []
    if not isinstance(cell, str) or not (is_list or (key in LISTS and cell.startswith(("[[", "[{", "[(")))):
        return cell
    if isinstance(value := parse_literal(cell), str) and (looks_like_literal(cell) or key in ("entities", "spans")):
        raise BadRecord(f'has a "{key}" cell that is not valid JSON or a Python list: {cell!r:.60}')
    return value


def _no_text_column(rows: Rows) -> InputError:
    wanted, shown = rows.context.options.text_column, list(rows.names.values())
    first = next(filter(_has_cells, rows.sample), None) if shown[0] == "column_1" else None
    listed = ", ".join(
        f"{n} {as_text(name)[:40]!r}" for n, name in enumerate([*(first or rows.names).values()][:100], 1)
    )
    problem = "in which no column is obviously the text" if wanted is None else f"with no column {wanted!r}"
    hint = " If each row holds a word and its tag, pass --format columns." if first else ""
    return InputError(
        f"{rows.source} is a table {problem}. Choose one with --text-column, by its name or number. "
        f"{'The first row holds' if first else 'The columns are'}: {listed}.{hint}"
    )
