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
from ..records import Notes, Placed, as_text, is_day
from .files import File
from .headers import HEADER_LINES, filled, named_header, split_header
from .markers import MARKER, Marker, before_types, parse_marker
from .numbers import Shown, with_format
from .rows import Rows, from_cells

MAX_ROWS, MAX_COLUMNS, MAX_CELL_CHARACTERS = 1_048_576, 16_384, 32_767
TOO_MANY_ROWS = f"more rows than the {MAX_ROWS - 1:,} that a sheet holds below its header. Write .csv or .parquet"

_MAX_PACKING, _HARMLESS_BYTES = 200, 50_000_000
_MAX_DIGITS = 15
_PIECE = 120  # A property holds 255 UTF-16 units.
_UNCALCULATED = "formulas have no saved result. Open and save the workbook to calculate them"
_ESCAPE = re.compile("_x(00[01][0-9A-F]|005F|FFF[EF])_")
_MOMENTS = {datetime.datetime: "yyyy-mm-dd hh:mm:ss", datetime.date: "yyyy-mm-dd", datetime.time: "hh:mm:ss"}
_MOMENTS |= {datetime.timedelta: "[h]:mm:ss"}


def fits(file: File) -> bool:
    return file.magic.startswith(b"PK\x03\x04") and file.suffix != ".zip"


def read(file: File) -> Rows:
    import_extra("defusedxml", "excel")  # With it, openpyxl refuses XML entities.
    openpyxl, stream = import_extra("openpyxl", "excel"), file.seekable()

    def load(results: bool = False) -> Any:
        with warnings.catch_warnings(action="ignore"):  # They are about styles and other parts that we do not read.
            return openpyxl.load_workbook(stream, read_only=True, data_only=results, keep_links=False)

    def rows() -> Iterator[Placed]:
        with _as_workbook(file.name):
            name = f"{file.name}, sheet {sheet.title!r}"
            yield from _rows(sheet, name, lambda: load(results=True)[sheet.title], file.context.notes)

    with _as_workbook(file.name):
        _refuse_bomb(stream, file.name)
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
        raise InputError(f"{name} is not a valid .xlsx file: {error}") from None


def _refuse_bomb(file: IO[bytes], name: str) -> None:
    for part in zipfile.ZipFile(file).infolist():
        if part.file_size > max(_HARMLESS_BYTES, _MAX_PACKING * part.compress_size):
            raise InputError(f"{name} unpacks to more than the limit of {_MAX_PACKING} times its size.")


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
        starts[sheet] = list(islice(sheet.iter_rows(values_only=True), HEADER_LINES))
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


def _rows(sheet: Any, name: str, with_results: Callable[[], Any], notes: Notes) -> Iterator[Placed]:
    """Empty rows at the end are only formatting."""
    results, last_filled = None, 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if number > MAX_ROWS:
            raise InputError(f"{name} has more than the limit of {MAX_ROWS:,} rows.")
        if results is None and any(cell.data_type == "f" for cell in cells):
            (twin := with_results()).reset_dimensions()
            results = twin.iter_rows(min_row=number)
        saved = cells if results is None else next(results)
        row = [_value(cell, result, notes) for cell, result in zip(cells, saved, strict=True)]
        if filled(row):
            yield from ((f"{name}, row {empty}", []) for empty in range(last_filled + 1, number))
            yield f"{name}, row {number}", row
            last_filled = number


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
