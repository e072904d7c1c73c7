"""CSV and TSV with a document a row: a "text" column, and any entities as JSON in a cell."""

import csv
import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from ..core.errors import InputError
from .layout import HEADER_LINES, split
from .lines import TextFile, require_utf8
from .records import MAX_RECORD_CHARACTERS, BadRecord, Entry, Record

_SUFFIXES = (".csv", ".tsv")
_JSON_COLUMNS = ("entities", "spans", "label", "labels", "annotated_labels")


class Header(NamedTuple):
    line: int
    separator: str
    is_spaced: bool  # Whether a space follows each separator. Otherwise a leading space is text, and offsets count it.


def is_table(file: TextFile) -> bool:
    return file.name.lower().endswith(_SUFFIXES)


def find_header(file: TextFile) -> Header | None:
    for number, text in file.peek(HEADER_LINES)[:HEADER_LINES]:
        for separator in "\t;,":
            names = [name.strip().lower() for name in split(text, separator)]
            if "text" in names and (len(names) > 1 or separator == ","):
                return Header(number, separator, f"{separator} " in text)
    return None


def entries(file: TextFile, header: Header, parse: Callable[[Any], Record]) -> Iterator[Entry]:
    csv.field_size_limit(MAX_RECORD_CHARACTERS)
    lines = (text for number, text in file.raw_lines() if number >= header.line)
    rows = csv.reader(lines, delimiter=header.separator, skipinitialspace=header.is_spaced, strict=True)
    line = header.line
    try:
        names = [name.strip() for name in next(rows)]
        names = [name.lower() if name.lower() in ("text", *_JSON_COLUMNS) else name for name in names]
        line = header.line + rows.line_num
        for row in rows:
            if any(map(str.strip, row)):
                yield Entry(file.place(line), partial(_record, names, row, parse))
            line = header.line + rows.line_num
    except csv.Error as error:
        raise InputError(f"{file.place(line)}: is not valid CSV: {error}. Check its quotation marks.") from None


def _record(names: list[str], row: list[str], parse: Callable[[Any], Record]) -> Record:
    if len(row) != len(names):
        raise BadRecord(f"has {len(row)} columns where the header has {len(names)}")
    record: dict[str, Any] = dict(zip(names, map(require_utf8, row), strict=True))
    if record.get("") == "":  # A separator ends each line.
        del record[""]
    for name in _JSON_COLUMNS:
        if record.get(name, "").startswith("["):
            try:
                record[name] = json.loads(record[name])
            except (ValueError, RecursionError):
                raise BadRecord(f'has a "{name}" cell that is not valid JSON: {record[name]!r:.60}') from None
    return parse(record)
