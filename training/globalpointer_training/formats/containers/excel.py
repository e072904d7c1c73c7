"""Excel's .xlsx files, a row at a time."""

import datetime
import math
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from functools import cache
from itertools import chain, count, islice, takewhile
from tempfile import TemporaryDirectory
from typing import IO, Any

from ...core.errors import InputError, import_extra
from ..context import Context
from ..records import MAX_RECORD_CHARACTERS, BadRecord, Notes, Placed, as_text, is_day
from .files import PACKED, File
from .headers import HEADER_LINES, filled, named_header, split_header
from .limits import MAX_RECORD_TAGS, TOO_LONG, TOO_MANY_TAGS, VALUE_BYTES, refuse_bomb, refuse_repeats
from .markers import MARKER, Marker, before_types, parse_marker
from .numbers import Shown, with_format
from .rows import Rows, from_cells

MAX_ROWS, MAX_COLUMNS, MAX_CELL_CHARACTERS = 1_048_576, 16_384, 32_767
TOO_MANY_ROWS = f"more rows than the {MAX_ROWS - 1:,} that a sheet holds below its header. Write .csv or .parquet"

_BLOCK_BYTES, _MAX_NAMESPACE = 1 << 20, 500
_LONG_NAMESPACE = re.compile(rb"""xmlns[\w:.-]{0,100}\s*=\s*(["'])(?:(?!\1)[^<]){%d}""" % (_MAX_NAMESPACE + 1))
_UP_TO_LAST_RECORD = re.compile(rb"(?s).*</(?:\w+:)?(?:row|si)>")
_MAX_DIGITS = 15
_PIECE = 120  # A property holds 255 UTF-16 units.
_UNCALCULATED = "formulas have no saved result. Open and save the workbook to calculate them"
_ESCAPE = re.compile("_x(00[01][0-9A-F]|005F|FFF[EF])_")
_MOMENTS = {datetime.datetime: "yyyy-mm-dd hh:mm:ss", datetime.date: "yyyy-mm-dd", datetime.time: "hh:mm:ss"}
_MOMENTS |= {datetime.timedelta: "[h]:mm:ss"}


def fits(file: File) -> bool:
    return file.magic.startswith(b"PK\x03\x04") and file.suffix != ".zip"


def read(file: File) -> Rows:
    with _as_workbook(file.name):
        archive = _Archive(stream := file.seekable())
    import_extra("defusedxml", "excel")  # With it, openpyxl refuses XML entities.
    openpyxl = import_extra("openpyxl", "excel")

    def load(results: bool = False) -> Any:
        with warnings.catch_warnings(action="ignore"):  # They are about styles and other parts that we do not read.
            reader = openpyxl.reader.excel.ExcelReader(stream, read_only=True, data_only=results, keep_links=False)
            reader.archive = archive
            reader.read()
        return reader.wb

    def rows() -> Iterator[Placed]:
        with _as_workbook(file.name):
            name = f"{file.name}, sheet {sheet.title!r}"
            yield from _rows(sheet, name, archive.size, lambda: load(results=True)[sheet.title], file.context.notes)

    with _as_workbook(file.name):
        book = load()
        sheet = _choose_sheet(book, file.name, file.context)
    properties = {item.name: item.value for item in book.custom_doc_props}
    pieces = takewhile(bool, (properties.get(f"{MARKER} {number}", "") for number in count(1)))
    marker = parse_marker("".join(piece[1:-1] for piece in pieces))
    names, cells = split_header(rows(), file.context, is_sheet=True, text_name=marker.text if marker else None)
    return from_cells(file.name, names, cells, file.context, marker or _first_marker(properties, names))


@contextmanager
def _as_workbook(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its ZIP and XML parsers raise.
        if refusal := next((each for each in (error, error.__cause__) if isinstance(each, BadRecord)), None):
            raise refusal from None
        raise InputError(f"{name} is not a valid .xlsx file: {error}") from None


class _Archive(zipfile.ZipFile):
    """It looks through each part before openpyxl does, which is a hundred times slower and holds a whole row."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        if "[Content_Types].xml" not in self.namelist():
            is_ods = "content.xml" in self.namelist()
            raise BadRecord("is an OpenDocument file. Save it as .xlsx" if is_ods else PACKED.format("ZIP"))
        self.size = sum(part.compress_size for part in self.infolist())
        self._seen, self._packed, self._unpacked = set[zipfile.ZipInfo](), 0, 0

    def open(self, name: Any, *arguments: Any, **options: Any) -> IO[bytes]:
        if (part := self.getinfo(name)) not in self._seen:
            self._seen.add(part)
            self._packed += part.compress_size
            refuse_bomb(self._packed, self._unpacked + part.file_size)
            with super().open(part) as stream:
                self._look_through(stream)
        return super().open(part, *arguments, **options)

    def _look_through(self, stream: IO[bytes]) -> None:
        held, tail = 0, b""  # The tags since the end of the last row or shared string, and the last block's end.
        while block := stream.read(_BLOCK_BYTES):
            if _LONG_NAMESPACE.search(tail + block):  # The parser copies it into every name.
                raise BadRecord(f"has a namespace of more than the limit of {_MAX_NAMESPACE} bytes")
            tail = block[-2 * _MAX_NAMESPACE :]
            if not (tags := block.count(b"<")) and len(block) == _BLOCK_BYTES:
                raise BadRecord(f"has a cell or a tag of more than the limit of {_BLOCK_BYTES:,} bytes")
            held = block.count(b"<", ended.end()) if (ended := _UP_TO_LAST_RECORD.match(block)) else held + tags
            if held > MAX_RECORD_TAGS:
                raise BadRecord(TOO_MANY_TAGS)
            self._unpacked += max(len(block), VALUE_BYTES * tags)
            refuse_bomb(self._packed, self._unpacked)


def _first_marker(properties: Mapping[str, Any], names: list[str]) -> Marker:
    """The first release named only the first and the last type."""
    text, first, last = (properties.get(f"{MARKER} {part}") for part in ("text", "first type", "last type"))
    types = names[names.index(first) : names.index(last) + 1] if first in names and last in names else []
    return before_types(text, types, names)


def _choose_sheet(book: Any, name: str, context: Context) -> Any:
    """The one that `split` names, or else the first with a known header, or else the first with any cells."""
    starts = {}
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Some programs write wrong ones.
        starts[sheet] = [_checked(row) for row in islice(sheet.iter_rows(values_only=True), HEADER_LINES)]
    sheets = [sheet for sheet in starts if sheet.sheet_state == "visible" and any(map(filled, starts[sheet]))]
    if named := [sheet for sheet in starts if sheet.title == context.options.split]:
        return named[0]
    if context.options.split and len(sheets) > 1:
        raise InputError(f"{name} has the sheets {', '.join(s.title for s in sheets)}. Choose one with --split.")
    known = [sheet for sheet in sheets if named_header(starts[sheet], context.options.text_column) is not None]
    chosen = (known or sheets or book.worksheets)[0]
    if len(sheets) > 1:
        context.notes[f"of {len(sheets)} sheets was read, {chosen.title!r}; --split chooses another"] = 1
    return chosen


def _rows(sheet: Any, name: str, packed: int, with_results: Callable[[], Any], notes: Notes) -> Iterator[Placed]:
    """Empty rows at the end are only formatting."""
    results, last_filled, written_out = None, 0, 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if number > MAX_ROWS:
            raise InputError(f"{name} has more than the limit of {MAX_ROWS:,} rows.")
        _checked([cell.value for cell in cells])
        if results is None and any(cell.data_type == "f" for cell in cells):
            (twin := with_results()).reset_dimensions()
            results = twin.iter_rows(min_row=number)
        saved = cells if results is None else next(results)
        row = [_value(cell, result, notes) for cell, result in zip(cells, saved, strict=True)]
        # One cell far to the right makes a row of thousands.
        refuse_repeats(packed, written_out := written_out + max(_length(row), VALUE_BYTES * len(row)))
        if filled(row):
            yield from ((f"{name}, row {empty}", []) for empty in range(last_filled + 1, number))
            yield f"{name}, row {number}", row
            last_filled = number


def _checked(row: Sequence[Any]) -> Sequence[Any]:
    if len(row) > MAX_COLUMNS:
        raise BadRecord(f"has a row of more than the limit of {MAX_COLUMNS:,} columns")
    if _length(row) > MAX_RECORD_CHARACTERS:
        raise BadRecord(f"has a row that {TOO_LONG}")
    return row


def _length(row: Sequence[Any]) -> int:
    return sum(len(cell) for cell in row if isinstance(cell, str))


def _value(cell: Any, result: Any, notes: Notes) -> Any:
    """A formula gives its saved result. With none it gives its own text, unless it may well have come to "" too."""
    value = result.value
    if cell.data_type == "f" and value is None and result.data_type == "n":
        notes[_UNCALCULATED] += 1
        formula = str(getattr(cell.value, "text", cell.value))
        value = None if '""' in formula else formula
    if isinstance(value, str):
        return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), value)
    return value if value is None else with_format(value, cell.number_format)


def write(file: IO[bytes], names: Sequence[str], rows: Iterable[Sequence[Any]], marker: Marker) -> None:
    xlsxwriter = import_extra("xlsxwriter", "excel")
    if len(names) > MAX_COLUMNS:
        raise InputError(f"There are more columns than the {MAX_COLUMNS:,} that a sheet holds. Write .csv or .parquet.")
    with (
        TemporaryDirectory() as scratch,
        xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}) as book,
    ):
        sheet, line = book.add_worksheet(), str(marker)
        style = cache(lambda code: book.add_format({"num_format": code}))
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, len(names) - 1, 20)
        for column, name in enumerate(names):
            if name in marker.types:  # A correction such as 007 or 3/4 then stays as it is typed.
                sheet.set_column(column, column, 20, style("@"))
        for number, start in enumerate(range(0, len(line), _PIECE), 1):
            book.set_custom_property(f"{MARKER} {number}", f"[{line[start : start + _PIECE]}]", "text")
        for number, row in enumerate(chain([names], rows)):
            if number == MAX_ROWS:
                raise InputError(f"There are {TOO_MANY_ROWS}.")
            for column, cell in enumerate(row):
                if _write_cell(sheet, (number, column), cell, style):
                    raise InputError(
                        f"Row {number + 1:,} has more characters under {names[column]!r} than the "
                        f"{MAX_CELL_CHARACTERS:,} that a cell holds. Write .csv or .parquet."
                    )


def _write_cell(sheet: Any, place: tuple[int, int], cell: Any, style: Callable[[str], Any]) -> Any:
    """What Excel would change is written as text. Returns a true value if that is too long."""
    if isinstance(cell, bool):
        return sheet.write_boolean(*place, cell)
    own = style(cell.number_format) if isinstance(cell, Shown) and vars(cell) else None
    is_number = isinstance(cell, int | float | Decimal) and abs(cell) < 10**_MAX_DIGITS and math.isfinite(cell)
    if is_number and (not isinstance(cell, Decimal) or len(cell.as_tuple().digits) <= _MAX_DIGITS):
        return sheet.write_number(*place, cell, own)
    kind = next((kind for kind in _MOMENTS if isinstance(cell, kind)), None)
    if kind and getattr(cell, "tzinfo", None) is None and getattr(cell, "year", math.inf) > 1900:
        return sheet.write_datetime(*place, cell, own or style(_MOMENTS[datetime.date if is_day(cell) else kind]))
    text = as_text(cell)
    if len(text.encode("utf-16-le", "replace")) > 2 * MAX_CELL_CHARACTERS:
        return True
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for its own markup.
        return sheet.write_rich_string(*place, text[0], text[1], text[2:])
    return text and sheet.write_string(*place, text)
