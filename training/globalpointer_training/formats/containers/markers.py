"""What a table that we write says about its own columns, so that it is read back right however it was rearranged."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from urllib.parse import quote, unquote

MARKER = "globalpointer"

_PARTS = re.compile(rf"(?i){MARKER}:text=([^&]*)&types=([^&]*)&input=([^&]*)")
_SPECIAL = re.compile(r'[%&+,;|"\x00-\x1f]|(?<!\w) | (?!\w)')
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


def before_types(text: str | None, types: Sequence[str], names: Sequence[str]) -> Marker:
    """Files from the first release do not list the input's columns, which stood before the types."""
    first = min((names.index(name) for name in types if name in names), default=0)
    return Marker(text, types, names[:first])


def escaped(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula. One that looks escaped gets another."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and escaped(cell[1:]) == cell else cell
