"""What a table that we write says about its columns and its entities, so that it reads back right in any order."""

import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

MARKER = "globalpointer"
# The last column, which says where each row's entities stand. In a CSV, its name is the marker.
PLACES = f"{MARKER}_places"
PROBABILITY = "_probability"  # After a type's name, it names the column of its entities' probabilities.

Places = Mapping[str, Sequence[tuple[int, int]]]  # By type, in the order of the values in that type's cell.

_PARTS = re.compile(rf"(?i){MARKER}:text=([^&]*)&types=([^&]*)&input=([^&]*)")
_SPECIAL = re.compile(r'[%&+,;|"\x00-\x1f]|(?<!\w) | (?!\w)')
_PLACE = re.compile(r"([0-9]{1,9}):([0-9]{1,9})")
_FORMULA = re.compile(r"'*\s*[=+@-]")
_NUMBER = re.compile(r"\s*[-+](\d+([.,]\d+)*|[.,]\d+)([eE][-+]?\d+)?%?\s*")


class Marker(NamedTuple):
    """The names of the columns. One that is in neither list was added later."""

    text: str | None = None
    types: Sequence[str] = ()
    inputs: Sequence[str] = ()

    def among(self, names: Sequence[str]) -> "Marker":
        """With the table's names as they are now: an edit may have changed their case or the spaces around them."""

        def now(recorded: Sequence[str], others: Sequence[str]) -> list[str]:
            loose, taken = {name.strip().casefold() for name in recorded}, {*others} - {*recorded}
            return [name for name in names if name.strip().casefold() in loose and name not in taken]

        types = now(self.types, self.inputs)
        return Marker(self.text, types, now(self.inputs, types))

    def __str__(self) -> str:
        """One line with no separator of any CSV in it."""
        return f"{MARKER}:text={_joined([self.text or ''])}&types={_joined(self.types)}&input={_joined(self.inputs)}"


def _joined(names: Iterable[str]) -> str:
    return "+".join(_SPECIAL.sub(lambda match: quote(match[0]), name) for name in names)


def parse_marker(line: str) -> Marker | None:
    if not (match := _PARTS.fullmatch(line.strip())):
        return None
    types, inputs = ([unquote(name) for name in part.split("+")] for part in match.group(2, 3))
    return Marker(unquote(match[1]), list(filter(None, types)), inputs)


def has_places(names: Iterable[str]) -> bool:
    return any(name.strip() == PLACES or parse_marker(name) for name in names)


def places_cell(text: str, places: Places) -> str:
    """Such as `text=1c291ca3&BRAND=16:22&COLOR=0:3+7:11`, which no spreadsheet takes for a number or a formula."""
    parts = [
        f"{_joined([label])}={'+'.join(f'{start}:{end}' for start, end in own)}" for label, own in places.items() if own
    ]
    return "&".join([_checksum(text), *parts]) if parts else ""


def parse_places(text: str, cell: Any) -> tuple[Places, bool]:
    """The places, and whether the text is still the one that they were written for."""
    checksum, *parts = cell.strip().split("&") if isinstance(cell, str) else [""]
    pairs = (part.rpartition("=") for part in parts)
    places = {unquote(name): [(int(start), int(end)) for start, end in _PLACE.findall(own)] for name, _, own in pairs}
    return places, bool(places) and checksum == _checksum(text)


def _checksum(text: str) -> str:
    return f"text={zlib.crc32(text.encode(errors='replace')):08x}"


def before_types(text: str | None, types: Sequence[str], names: Sequence[str]) -> Marker:
    """Files from the first release do not list the input's columns, which stood before the types."""
    first = min((names.index(name) for name in types if name in names), default=0)
    return Marker(text, types, names[:first])


def escaped(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula. One that looks escaped gets another."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and escaped(cell[1:]) == cell else cell
