"""pandas DataFrames in and out. Whoever has one has imported pandas, so this module does not."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from ...core.errors import InputError
from ..context import Context
from ..table_writing import places_by_type, quoted_relations, texts_by_type, type_columns
from .files import name_of
from .markers import MARKER, PLACES, Marker, has_places, parse_marker, places_cell
from .numbers import from_float32
from .rows import Rows, from_cells


def is_frame(source: Any) -> bool:
    return "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame)


def read(frame: Any, context: Context) -> Rows:
    name, rows = name_of(frame), enumerate(frame.itertuples(index=False, name=None), 1)
    are_narrow = [str(kind).lower() == "float32" for kind in frame.dtypes]
    placed = ((f"{name}, row {number}", list(map(_cell, row, are_narrow))) for number, row in rows)
    context.took(document="a row")
    return from_cells(name, list(map(str, frame.columns)), placed, context, parse_marker(frame.attrs.get(MARKER, "")))


def _cell(cell: Any, is_float32: bool) -> Any:
    return from_float32(_plain(cell)) if is_float32 else _plain(cell)


def _plain(cell: Any) -> Any:
    if isinstance(cell, dict):
        return {key: _plain(item) for key, item in cell.items()}
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if isinstance(cell, list | tuple):
        return list(map(_plain, cell))
    return None if sys.modules["pandas"].isna(cell) is True else cell


def as_frame(
    frame: Any,
    documents: Iterable[Any],
    labels: Sequence[str],
    with_relations: bool = False,
    keys: Sequence[str] = (),
    reader: Any = None,
) -> Any:
    """A copy of `frame` with a column of lists for each type, one for each of the documents' `keys`, and the places.

    `documents` has one for each of its rows, and comes from `reader`.
    """
    pandas = sys.modules["pandas"]
    listed, found, further = [*labels, *["relations"] * with_relations], list[dict[str, Any]](), []
    for document in documents:
        found.append(texts_by_type(document) | ({"relations": quoted_relations(document)} if with_relations else {}))
        further.append([*(document[key] for key in keys), places_cell(document["text"], places_by_type(document))])
    if len(found) != len(frame):
        raise InputError(f"The data frame has {len(frame):,} rows, but they gave {len(found):,} documents.")
    frame = frame.loc[:, [not has_places([str(name)]) for name in frame.columns]]
    inputs = list(map(str, frame.columns))
    names = type_columns(listed, inputs)
    added = type_columns(keys, [*inputs, *names])
    columns = {name: [row.get(label, []) for row in found] for name, label in zip(names, listed, strict=True)}
    others = pandas.DataFrame(further, frame.index, [*added, PLACES])
    result = pandas.concat([frame, pandas.DataFrame(columns, frame.index, dtype=object), others], axis=1)
    text = reader and reader.context.columns.get(reader.context.text_key)
    result.attrs[MARKER] = str(Marker(text, names[: len(labels)], [*inputs, *names[len(labels) :], *added]))
    return result
