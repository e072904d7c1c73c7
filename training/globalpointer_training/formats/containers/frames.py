"""pandas DataFrames in and out. Whoever has one has imported pandas, so this module does not."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from ...core.errors import InputError
from ..context import Context
from ..table_writing import quoted_relations, texts_by_type, type_columns
from .files import name_of
from .numbers import from_float32
from .rows import Rows, from_cells


def is_frame(source: Any) -> bool:
    return "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame)


def read(frame: Any, context: Context) -> Rows:
    name, rows = name_of(frame), enumerate(frame.itertuples(index=False, name=None), 1)
    are_narrow = [str(kind).lower() == "float32" for kind in frame.dtypes]
    placed = ((f"{name}, row {number}", list(map(_cell, row, are_narrow))) for number, row in rows)
    context.took(document="a row")
    return from_cells(name, list(map(str, frame.columns)), placed, context)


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
    frame: Any, documents: Iterable[Any], labels: Sequence[str], with_relations: bool = False, keys: Sequence[str] = ()
) -> Any:
    """A copy of `frame` with a column of lists for each type, and one for each of the documents' `keys`.

    `documents` has one for each of its rows.
    """
    pandas = sys.modules["pandas"]
    labels, found, further = [*labels, *["relations"] * with_relations], list[dict[str, Any]](), []
    for document in documents:
        found.append(texts_by_type(document) | ({"relations": quoted_relations(document)} if with_relations else {}))
        further.append([document[key] for key in keys])
    if len(found) != len(frame):
        raise InputError(f"The data frame has {len(frame):,} rows, but they gave {len(found):,} documents.")
    names = type_columns(labels, list(map(str, frame.columns)))
    columns = {name: [row.get(label, []) for row in found] for name, label in zip(names, labels, strict=True)}
    others = pandas.DataFrame(further, frame.index, type_columns(keys, [*map(str, frame.columns), *names]))
    return pandas.concat([frame, pandas.DataFrame(columns, frame.index, dtype=object), *[others] * bool(keys)], axis=1)
