"""A list of terms, such as brands: a table with the columns term, label and optionally id, or spaCy's patterns."""

import logging
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..core.errors import InputError
from ..formats.containers import delimited
from ..formats.containers.files import NOT_DECODED, name_of, open_file, suffix_of
from ..formats.containers.headers import find_name, split_header
from ..formats.containers.rows import Rows
from ..formats.context import Context
from ..formats.matching import fold
from ..formats.options import ReadingOptions
from ..formats.records import MAX_LABEL_CHARACTERS, BadRecord, Placed, as_text, summarise
from ..formats.sources import Reader
from ..formats.spacy_patterns import MAX_TEXTS, texts_of_pattern

logger = logging.getLogger(__name__)

MAX_TERM_CHARACTERS = 1000

_COLUMNS = ("term", "label", "id")
_OPTIONS = ReadingOptions(text_column="term")
_NEEDS = "A list of terms is a table whose header has the columns term, label and optionally id"

Row = tuple[str, list[Any]]  # A place, and the cells of `_COLUMNS`.


class Term(NamedTuple):
    text: str
    label: str
    id: str | None


def read_terms(source: Any) -> Iterator[Term]:
    """`source` is a table's file, JSON Lines, a DataFrame or an iterable of dicts."""
    count = blank = 0
    for place, cells in _rows(source):
        text, label, identifier = [as_text(cell).strip() for cell in cells]
        if not fold(text):
            blank += bool(label or identifier)
            continue
        if not label or len(label) > MAX_LABEL_CHARACTERS or min(label) < " ":
            raise InputError(
                f"{place}: the term {text!r:.60} has the label {label!r:.60}, "
                f"which is not one line of 1 to {MAX_LABEL_CHARACTERS} characters."
            )
        if len(text) > MAX_TERM_CHARACTERS:
            raise InputError(f"{place}: has a term longer than the limit of {MAX_TERM_CHARACTERS:,} characters.")
        count += 1
        yield Term(text, label, identifier or None)
    if not count:
        raise InputError(f"{name_of(source)} holds no terms. {_NEEDS}.")
    if blank:
        logger.warning(f"{name_of(source)}: {blank:,} rows with no term were left out.")


def _rows(source: Any) -> Iterator[Row]:
    is_path = isinstance(source, str | os.PathLike)
    if is_path and (source == "-" or os.path.isdir(source) or not os.path.exists(source)):
        raise InputError(f"{source}: no such file of terms.")
    is_delimited = is_path and suffix_of(source) not in (".xlsx", ".parquet", ".json", ".jsonl")
    try:
        yield from _delimited_rows(source) if is_delimited else _other_rows(source)
    except InputError as error:  # --encoding describes the texts, which often come from another program than the terms.
        raise InputError(str(error).replace(NOT_DECODED, "is not UTF-8 text. Save a list of terms as UTF-8")) from None


def _delimited_rows(path: Any) -> Iterator[Row]:
    """Making a document of each row, as for other formats, takes several times as long."""
    with open_file(path, context := Context(_OPTIONS)) as file:
        names, rows = split_header(delimited.cells(file), context)
        if context.notes:
            logger.warning(f"{file.name}: {summarise(context.notes)}.")
        columns = [name and names.index(name) for name in _find_columns(names, file.name)]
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


def _other_rows(source: Any) -> Iterator[Row]:
    left_out = []
    for place, item in _PlainRows(source, _OPTIONS).with_places():
        row: dict[str, Any] = dict(item) if isinstance(item, dict) else {}
        if "pattern" in row and "term" not in row:
            if not (texts := texts_of_pattern(row["pattern"])):
                left_out.append(place)
            yield from ((place, [text, row.get("label"), row.get("id")]) for text in texts)
        else:
            yield place, [name and row[name] for name in _find_columns(list(row), place)]
    if left_out:
        logger.warning(
            f"{len(left_out):,} patterns were left out, the first at {left_out[0]}. A pattern gives terms only if each "
            f"token is spelt out under ORTH, TEXT, LOWER or NORM, and it stands for at most {MAX_TEXTS:,} texts."
        )


def _find_columns(names: list[str], place: str) -> list[str | None]:
    found = [name if name in names else find_name(names, name) for name in _COLUMNS]
    if None in found[:2]:
        raise InputError(f"{place} has no column {_COLUMNS[found.index(None)]!r}. {_NEEDS}.")
    return found
