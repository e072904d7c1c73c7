"""CSV and its kin, with a document a row."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from copy import copy
from itertools import chain, islice, tee
from typing import Any, NamedTuple

from ...core.errors import InputError
from ..context import once_per_file
from ..records import MAX_RECORD_CHARACTERS, MAX_SENTENCE_LINES, BadRecord, Placed, attempt
from ..tags import is_marked
from .files import File, Line, refuse_unknown, require_decoded
from .headers import filled, is_number, named_header, split_header
from .limits import MAX_RECORD_VALUES, MAX_ROW_CELLS, TOO_LONG, TOO_MANY_CELLS
from .markers import has_places
from .rows import Rows, from_cells

_SAMPLE_LINES = 500
_REGULAR = 0.9
_LINES_AHEAD = 100
_SEPARATORS, _OFTEN_UNQUOTED = ",\t;|~", "\t|~"
_STRAY = "rows have a quotation mark that encloses no cell, and was kept as text"


class Dialect(NamedTuple):
    separator: str
    is_spaced: bool = False  # Whether a space follows each separator. If not, a leading space is text.
    is_quoted: bool = True
    is_evident: bool = False  # Whether the content alone shows a table, and not lines of text.
    width: int = 1
    header: tuple[str, ...] = ()  # If it has a name that we know.

    def reader(self, lines: Iterable[str], strict: bool = False) -> Any:
        csv.field_size_limit(MAX_RECORD_CHARACTERS)
        quoting: Any = csv.QUOTE_MINIMAL if self.is_quoted else csv.QUOTE_NONE
        return csv.reader(
            lines, delimiter=self.separator, skipinitialspace=self.is_spaced, quoting=quoting, strict=strict
        )


def fits(file: File) -> bool:
    return find_dialect(file).is_evident or file.context.options.text_column is not None


def has_header(file: File) -> bool:
    """A word such as "name" or "title" may start a column file too, but then with its tag."""
    header = find_dialect(file).header
    return bool(header) and not any(cell == "O" or is_marked(cell) for cell in header)


def read(file: File) -> Rows | Iterator[Placed]:
    dialect, context = find_dialect(file), file.context
    if context.needs_labels and dialect.width == 1 and not dialect.header and context.options.text_column is None:
        return refuse_unknown(file)
    return from_cells(file.name, *split_header(cells(file), context), context)


@once_per_file
def find_dialect(file: File) -> Dialect:
    """The separator that gives a known header, or else the most regular rows."""
    lines, text_column = [f"{text}\n" for _, text in file.head[:_SAMPLE_LINES]], file.context.options.text_column
    judged = [_judge(lines, separator, text_column) for separator in _SEPARATORS]
    return max(judged, key=lambda item: item[0])[1]


def _judge(lines: list[str], separator: str, text_column: str | int | None) -> tuple[tuple[Any, ...], Dialect]:
    # Feeds with tabs, bars or tildes are often written with no quoting, so a title may start with a quotation mark.
    loose_quote = re.compile(rf'(^|[{separator}])"([^"{separator}]|"")*+"[^"\n{separator}]')
    is_ours = has_places("".join(lines[:1]).split(separator))
    is_quoted = separator not in _OFTEN_UNQUOTED or is_ours or not any(map(loose_quote.search, lines))
    start = Dialect(separator, True, is_quoted).reader(lines[:50])
    header = named_header([row[:MAX_ROW_CELLS] for row in start], text_column)
    rows = list(Dialect(separator, False, is_quoted).reader(lines))[header or 0 :]
    rows = [row for row in rows if filled(row)] or [[""]]
    width = len(rows[0]) if header is not None else Counter(map(len, rows)).most_common(1)[0][0]
    names = () if header is None else tuple(rows[0])
    if width == 1:
        return (False, header is not None and len(rows) == 1, 0), Dialect(separator, False, is_quoted, header=names)
    full = [row for row in rows if len(row) == width]
    share = len(full) / len(rows)
    is_prose = 2 * sum(any(cell.startswith(" ") for cell in row[1:]) for row in full) > len(full)
    if header is not None:
        is_spaced = any(cell.startswith(" ") for cell in rows[0][1:])
        is_evident = share >= _REGULAR or not is_spaced
    else:
        has_ids = any(all(is_number(row[column]) for row in full[1:]) for column in range(width))
        is_spaced = False
        is_prose |= separator == "~"  # Titles have it in ranges, such as 3~5.
        is_evident = len(full) > 1 and share >= _REGULAR and (separator == "\t" or has_ids or not is_prose)
    score = (header is not None, is_evident, round(share, 1), separator == "\t", width)
    return score, Dialect(separator, is_spaced, is_quoted, is_evident, width, names)


def cells(file: File) -> Iterator[Placed]:
    """Many feeds are written with no quoting, so a title may start with a quotation mark, and another end in inches."""
    dialect = find_dialect(file)
    may_stray = dialect.is_quoted and not has_places(dialect.header)  # Our own tables are quoted as they should be.
    [lines] = tee(file.raw_lines(), 1)  # A copy of it reads ahead.
    first = characters = separators = 0  # The current row's first line, and its size so far.

    def within_limits() -> Iterator[str]:
        """After a quotation mark that is never closed, the rest of the file is one row."""
        nonlocal characters, separators
        for number, text in lines:
            characters, separators = characters + len(text), separators + text.count(dialect.separator)
            if cause := _excess(number - first, characters, separators):
                raise InputError(f"{file.place(first)}: {cause}.{' Check its quotation marks.' * (number > first)}")
            yield text

    reader = dialect.reader(texts := within_limits(), strict=True)
    while line := next(copy(lines), None):
        first, characters, separators = line.number, 0, 0
        try:
            if may_stray and '"' in line.text and _has_stray_quote(copy(lines), dialect):
                file.context.notes[_STRAY] += 1
                row = next(dialect._replace(is_quoted=False).reader(texts))
            else:
                row = next(reader)
        except csv.Error as error:
            raise InputError(
                f"{file.place(line.number)}: is not valid CSV: {error}. Check its quotation marks."
            ) from None
        yield file.place(line.number), attempt(_checked, row, dialect)


def _excess(line_breaks: int, characters: int, separators: int) -> str | None:
    if line_breaks >= MAX_SENTENCE_LINES:
        return f"starts a row of more than the limit of {MAX_SENTENCE_LINES:,} lines"
    if separators > MAX_RECORD_VALUES:  # Some may be quoted, so the cells are counted once they are parsed.
        return TOO_MANY_CELLS
    return TOO_LONG if characters > MAX_RECORD_CHARACTERS else None


def _checked(row: list[str], dialect: Dialect) -> list[str]:
    if len(row) > MAX_ROW_CELLS and dialect.width > 1:
        raise BadRecord(TOO_MANY_CELLS)
    joined = require_decoded(dialect.separator.join(row))
    return [joined] if dialect.width == 1 else row  # With one column, a spreadsheet has no separator to quote.


def _has_stray_quote(rest: Iterator[Line], dialect: Dialect) -> bool:
    """Whether a line is a whole row as it stands, and as quoted text would be broken or would swallow other rows."""
    separator, first, taken = dialect.separator, next(rest).text, list[str]()

    def is_row(text: str) -> bool:
        return dialect.width == 1 or not text.strip() or text.count(separator) == dialect.width - 1

    def take(text: str) -> str:
        taken.append(text)
        if text.count(separator) > MAX_RECORD_VALUES:
            raise csv.Error  # It is refused when its turn comes.
        return text

    if not is_row(first):
        return False
    lines = chain([first], (text for _, text in islice(rest, _LINES_AHEAD)))
    try:
        row = next(dialect.reader(map(take, lines), strict=True))
    except csv.Error:
        row = None
    if (is_valid := row is not None) and len(taken) == 1:
        return separator in _OFTEN_UNQUOTED and len(row) < dialect.width
    if not all(map(is_row, taken)):
        return False
    if dialect.width == 1:  # Any line is a row here, so only quoting that is broken tells.
        return not is_valid and len(taken) <= _LINES_AHEAD
    if separator in _OFTEN_UNQUOTED:
        return True
    # The lines of a quoted description may hold just as many commas as a row, but with spaces after them.
    if is_valid:
        return re.search(r'\d"', taken[-1]) is not None and f"{separator} " not in taken[-1]
    return (
        len(taken) > 1
        or re.search(rf'(^|{separator})"[^"]*"[^"{separator}]+({separator}|$)', first.rstrip()) is not None
    )
