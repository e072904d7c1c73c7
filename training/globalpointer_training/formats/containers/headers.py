"""Which row of a table is its header, and which column holds the text."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, takewhile
from typing import Any

from ...core.errors import InputError
from ..context import Context
from ..records import BadRecord, Placed, as_text, attempt
from ..spooling import sampled
from .markers import parse_marker

HEADER_LINES = 10

_TEXT_NAME = re.compile(
    r"((product|item|offer|search|full|raw) )?(text|title|name|sentence|content|query|description|body)"
    r"|text content|input|utterance|tweet|review|titel|titre|t[ií]tulo|商品名|タイトル|标题|文本"
)
_OTHER_NAME = re.compile(r"(\w+ )?(id|sku|tags)|tokens|words|entities|category|price")
_FIELD_NAME = re.compile(r"[a-z][a-z\d]*([_.#][\w.#]+|\[.*)")  # As in item_sku or color[language_tag=en]#1.value.
# These describe a row, even where its text happens to repeat them.
_ABOUT_ROW = re.compile(
    r"(.* )?(ids?|sku|gtin|ean|upc|asin|index|row|url|link|price|date|categor(y|ies)|merchant|seller|labels?|tags"
    r"|meta(data)?|intent|language|lang|split|notes?|comments?|input|text|title|description)( \d+)?"
    r"|(category|merchant) .*|(column|unnamed) \d+|"
)
_NUMBER = re.compile(r"[-+]?\d[\d.,:/ -]*")


def plain_name(name: Any) -> str:
    """ "product title" for "productTitle", "Product_Title" and the like."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", as_text(name)[:200]).strip().casefold()


def column_number(text_column: str | int | None) -> int | None:
    return int(text_column) if text_column is not None and str(text_column).isdecimal() else None


def find_name(names: Iterable[str], wanted: str) -> str | None:
    """The name as given, or else ignoring case and outer spaces."""
    close = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
    return wanted if wanted in close else next(iter(close), None)


def obvious_text(names: Sequence[str]) -> str | None:
    """The name "text", or else the only one that texts usually have."""
    usual = [name for name in names if _TEXT_NAME.fullmatch(plain_name(name))]
    return find_name(names, "text") or (usual[0] if len(usual) == 1 else None)


def describes_row(name: str) -> bool:
    return _ABOUT_ROW.fullmatch(plain_name(name)) is not None


def filled(row: Sequence[Any]) -> list[str]:
    return [text for cell in row if cell is not None and (text := as_text(cell).strip())]


def is_number(cell: Any) -> bool:
    return _NUMBER.fullmatch(as_text(cell).strip()) is not None


def named_header(rows: Sequence[Sequence[Any]], text_column: str | int | None) -> int | None:
    """The first row with the name that is wanted, or else the first with a name that we know.

    Only a title or remarks may stand above the latter, which are narrower, or the same names in other words.
    """
    starts = [filled(row) for row in rows[:HEADER_LINES]]
    wanted = text_column if isinstance(text_column, str) and column_number(text_column) is None else None
    for index, names in enumerate(starts):
        if any(map(parse_marker, names)) or (wanted and len(names) > 1 and find_name(names, wanted)):
            return index
    widest, alone = 0, None
    for index, names in enumerate(starts):
        is_known = find_name(names, "text") or (any(map(_is_known, names)) and not any(map(is_number, names)))
        is_stacked = _is_header_too(names) and not any(is_number(name) for above in starts[:index] for name in above)
        if (is_known and len(names) > widest) or is_stacked or (wanted and find_name(names, wanted)):
            if len(names) > 1:
                return index
            alone = index if alone is None else alone
        widest = max(widest, len(names))
    return alone


def _is_known(name: Any) -> bool:
    return any(pattern.fullmatch(plain_name(name)) for pattern in (_TEXT_NAME, _OTHER_NAME))


def _is_header_too(row: Sequence[Any], above: Sequence[Any] = ()) -> bool:
    """A marketplace's template names its columns for people in one row, and for programs in the next."""
    names = filled(row)
    known, fields = sum(map(_is_known, names)), sum(_FIELD_NAME.fullmatch(name) is not None for name in names)
    repeats = any(_is_known(name) and _is_known(other) for name, other in zip(row, above, strict=False))
    is_named = max(known, fields) > 1 if repeats else min(known, fields) > 1
    return is_named and not any(map(is_number, names))


def find_header(rows: Sequence[Sequence[Any]], text_column: str | int | None) -> int | None:
    """A row with known names, or else a first row that has no number where the others have them."""
    if (index := named_header(rows, text_column)) is not None:
        return index
    body = [(index, row) for index, row in enumerate(rows) if filled(row)]
    if len(body) < 2 or any(map(is_number, body[0][1])):
        return None
    numbers = Counter(column for _, row in body[1:] for column, cell in enumerate(row) if is_number(cell))
    named = [count for column, count in numbers.items() if filled(body[0][1][column : column + 1])]
    return body[0][0] if max(named, default=0) >= 0.9 * (len(body) - 1) else None


def split_header(
    rows: Iterable[Placed], context: Context, is_sheet: bool = False, text_name: str | None = None
) -> tuple[list[str], Iterator[Placed]]:
    """The names and the rows of a table that may start with a title, a header or neither.

    Args:
        text_name: The name of the text's column, if the file itself records it.
    """
    sample, rows = sampled(rows)
    cells: list[Any] = [[] if isinstance(row, BadRecord) else row for _, row in sample]
    header = find_header(cells, text_name or context.options.text_column)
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
        below = len(list(takewhile(lambda row: _is_header_too(row, names), cells[header + 1 : HEADER_LINES])))
        if below:
            context.notes["rows below the header name the columns again, and were left out"] += below
        rows = islice(rows, header + 1 + below, None)
    # A sheet has no cells after a row's last value, and a spreadsheet may leave them out of a CSV of ours too.
    may_be_short, empty = is_sheet or any(map(parse_marker, names)), None if is_sheet else ""

    def fitted(row: list[Any]) -> list[Any]:
        if filled(row[len(names) :]) or (len(row) < len(names) and filled(row) and not may_be_short):
            raise BadRecord(f"has {len(row)} columns where the header has {len(names)}")
        return row if len(row) == len(names) else [*row, *[empty] * len(names)][: len(names)]

    return names, ((place, attempt(fitted, row)) for place, row in rows if row or is_sheet)
