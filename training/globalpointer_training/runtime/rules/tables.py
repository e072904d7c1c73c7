"""A table that a user keeps beside the texts, such as terms or rules. Its cells are found by their columns' names."""

import logging
import os
from collections.abc import Callable, Iterator
from typing import Any

from ...core.errors import InputError
from ...formats.containers import delimited
from ...formats.containers.files import NOT_DECODED, open_file, suffix_of
from ...formats.containers.headers import find_name, split_header
from ...formats.containers.rows import Rows
from ...formats.context import Context
from ...formats.options import ReadingOptions
from ...formats.records import BadRecord, Placed, summarise
from ...formats.sources import Reader

logger = logging.getLogger(__name__)

_OPTIONS = ReadingOptions(text_column="label")  # Naming a column says that there is a header.

Row = tuple[str, list[Any]]  # A place, and the cells of the wanted columns.
Records = Iterator[tuple[str, dict[str, Any]]]
FindColumns = Callable[[list[str], str], list[str | None]]  # From the names at a place to those of the wanted columns.


def read_list(
    source: Any, noun: str, find_columns: FindColumns, rewrite: Callable[[Records], Records] = iter
) -> Iterator[Row]:
    """`source` is a table's file, JSON Lines, a DataFrame or an iterable of dicts.

    Args:
        noun: What it lists, for messages.
        rewrite: It turns another tool's records into rows.
    """
    is_path = isinstance(source, str | os.PathLike)
    if is_path and (source == "-" or os.path.isdir(source) or not os.path.exists(source)):
        raise InputError(f"{source}: no such file of {noun}.")
    try:
        if is_path and suffix_of(source) not in (".xlsx", ".parquet", ".json", ".jsonl"):
            yield from _delimited_rows(source, find_columns)
            return
        items = _PlainRows(source, _OPTIONS).with_places()
        found: dict[tuple[str, ...], list[str | None]] = {}  # JSON records may differ in their keys.
        for place, row in rewrite((place, dict(item) if isinstance(item, dict) else {}) for place, item in items):
            if (names := tuple(row)) not in found:
                found[names] = find_columns(list(names), place)
            yield place, [name and row[name] for name in found[names]]
    except InputError as error:  # --encoding describes the texts, which often come from another program than the list.
        advice = f"is not UTF-8 text. Save a list of {noun} as UTF-8"
        raise InputError(str(error).replace(NOT_DECODED, advice)) from None


def columns_named(wanted: tuple[str, ...], names: list[str]) -> list[str | None]:
    return [name if name in names else find_name(names, name) for name in wanted]


def _delimited_rows(path: Any, find_columns: FindColumns) -> Iterator[Row]:
    """Making a document of each row, as for other formats, takes several times as long."""
    with open_file(path, context := Context(_OPTIONS)) as file:
        names, rows = split_header(delimited.cells(file), context)
        if context.notes:
            logger.warning(f"{file.name}: {summarise(context.notes)}.")
        columns = [name and names.index(name) for name in find_columns(names, file.name)]
        for place, row in rows:
            if isinstance(row, BadRecord):
                raise InputError(f"{place}: {row}.")
            yield place, [None if column is None else row[column] for column in columns]


class _PlainRows(Reader):
    """Streams a source's rows as they are, with no documents made of them."""

    def _from_rows(self, rows: Rows) -> Iterator[Placed]:
        return iter(rows.items)

    def _documents(self, records: Iterator[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
        return records
