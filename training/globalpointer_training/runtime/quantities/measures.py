"""The numbers in a text, each with the unit that follows it."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

import regex

from ...formats.matching import spelling
from ...formats.words import UNSPACED
from .notations import Notation, Unit

_DENOMINATORS = (2, 3, 4, 8, 16, 32, 64)  # With any other, a slash parts two sizes.
_LONGEST_UNIT = 32

_NUMBER = re.compile(
    r"(?:(?P<whole>\d+)[ -]+)?(?P<above>\d+)/(?P<below>\d+)(?![.,]?\d)|(?<![\w.,])[.]\d+|\d+(?:[.,]\d+)*"
)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d?(?:,\d{2})+,\d{3}")  # The second is India's way.
_ARABIC_SEPARATORS = re.compile("(?<=\\d)\N{ARABIC THOUSANDS SEPARATOR}(?=\\d{3})")
# "8 M" is a shoe's width or a baby's age, and "5G" a network or a memory's size.
_NOT_A_UNIT = re.compile(r"(?<=\d)\s*[MG](?![A-Za-z])")
_IN_A_WORD = regex.compile(r"(?!x\s*\d)[\p{L}\p{M}\d]")
_UNSPACED = regex.compile(f"[{UNSPACED}]")


class Unreadable(ValueError):
    """The text holds no quantity that is certain."""


class NeedsLocale(Unreadable):
    """Its number may be a thousand times larger or smaller."""


class Measure(NamedTuple):
    number: float
    unit: Unit | None
    before: str  # What stands between it and the one before.


def read_measures(text: str, notation: Notation) -> tuple[list[Measure], str]:
    """All of them, and what follows the last."""
    text, measures, position = _plain(text, notation), [], 0
    while match := _NUMBER.search(text, position):
        number = _fraction(match) if match["below"] else _decimal(match[0], notation)
        before = text[position : match.start()]
        unit, position = max(_units_at(text, match.end(), notation), key=lambda found: found[1])
        measures.append(Measure(number, unit, before))
    return measures, text[position:]


def _plain(text: str, notation: Notation) -> str:
    if _NOT_A_UNIT.search(unicodedata.normalize("NFKC", text)):
        raise Unreadable
    text = _ARABIC_SEPARATORS.sub("", spelling(text))
    text = text.replace("\N{ARABIC DECIMAL SEPARATOR}", notation.decimal or ".")
    if notation.group in (" ", "'"):
        grouped = rf"(?<![\d.,/])[1-9]\d{{0,2}}(?:{notation.group}\d{{3}})+(?!\d)"
        text = re.sub(grouped, lambda number: re.sub(r"\D", "", number[0]), text)
    return text


def _fraction(match: re.Match[str]) -> float:
    whole, above, below = (int(digits or 0) for digits in match.groups())
    if below not in _DENOMINATORS or above >= below:
        raise Unreadable
    return whole + above / below


def _decimal(written: str, notation: Notation) -> float:
    """Most numbers can be read in only one way, such as 0,5 and 1.250,5. For the others, the locale decides."""
    readings = {}
    for decimal, group in (".,", ",."):
        whole, _, fraction = written.partition(decimal)
        is_whole = group not in whole or _THOUSANDS.fullmatch(whole.replace(group, ","))
        if is_whole and (fraction.isdigit() or not fraction):
            readings[decimal] = float(f"{whole.replace(group, '')}.{fraction}")
    if len(set(readings.values())) > 1:
        if notation.decimal not in readings or not {notation.decimal, notation.group} & set(written):
            raise NeedsLocale
        return readings[notation.decimal]
    if not readings:
        raise Unreadable
    return readings.popitem()[1]


def _units_at(text: str, start: int, notation: Notation) -> Iterator[tuple[Unit | None, int]]:
    """Each unit that may be meant there, with its end. The first is none at all."""
    yield None, start
    key = ""
    for end, character in enumerate(text[start : start + _LONGEST_UNIT], start + 1):
        if character in " ." or (character == "-" and not key):
            continue
        key += character
        if key in notation.units and not _runs_on(character, text, end):
            yield notation.units[key], end + text.startswith(".", end)


def _runs_on(last: str, text: str, end: int) -> bool:
    """Whether a unit's name is only the start of a longer word. Chinese may follow "ml" with no space."""
    if not _IN_A_WORD.match(text, end):
        return False
    if text[end].isdigit():
        return last != "'"  # As in 5'3".
    return bool(_UNSPACED.match(last)) or not _UNSPACED.match(text, end)
