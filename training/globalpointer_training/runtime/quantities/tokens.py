"""A text as numbers, known words and all else. Nothing is left out, so that the grammar has to account for it."""

import math
import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import regex

from ...formats.words import UNSPACED
from .notations import GAP, KINDS, NUMBER, PUNCTUATION, UNKNOWN, Notation, Unit, Word

_DECIMAL_MARK, _GROUP_MARK = "\N{ARABIC DECIMAL SEPARATOR}", "\N{ARABIC THOUSANDS SEPARATOR}"
_FRACTION = re.compile(r"(?:(\d+)[ -]+)?(\d+)/(\d+)")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d?(?:,\d{2})+,\d{3}")  # The second is India's way.
_SPACED_LETTER = rf"[[\p{{L}}\p{{M}}]--[{UNSPACED}\p{{Hangul}}]]"
_PUNCTUATION = regex.compile(r"(?V1)[[\p{P}|]--[%‰#@\\]]")
_TIMES = "xх"


class Token(NamedTuple):
    kind: str
    key: str
    start: int
    number: float = math.nan  # It stays so where the digits are no number.
    needs_locale: bool = False
    units: tuple[Unit, ...] = ()
    needs_type: bool = False


def kinds_of(tokens: Iterable[Token]) -> str:
    return "".join([token.kind for token in tokens])


def tokenize(text: str, notation: Notation) -> list[Token]:
    """Of a `plain` text. The longest known phrase wins."""
    pieces = list(_pieces(notation.decimal, notation.group).finditer(text))
    keys = [GAP if piece.lastgroup == "gap" else piece[0] for piece in pieces]
    tokens, first = [], 0
    while first < len(pieces):
        start, count = pieces[first].start(), _phrase_length(keys, first, notation)
        key = "".join(keys[first : first + count])
        if pieces[first].lastgroup == "number":
            tokens.append(_number(key, start, notation))
        elif key[-1] in _TIMES and key not in notation.keys and _word(key[:-1], start, notation).units:
            tokens += [_word(key[:-1], start, notation), _word(key[-1], start + len(key) - 1, notation)]  # 10gx30
        else:
            tokens.append(_word(key, start, notation))
        first += count
    return tokens


@cache
def _pieces(decimal: str | None, group: str | None) -> regex.Pattern[str]:
    """A script without spaces comes a character at a time."""
    # Where spaces are not the rule for thousands, "1 500 l" may still be meant so, but "LSF 50 200 ml" is not.
    spaced = r"[1-9]\d{0,2} " if group in (" ", None) else "[1-9] " if decimal == "," else "(?!)"
    numbers = (
        r"(?:\d+[ -]+)?\d+/\d+(?![.,]?\d)",
        rf"(?:{spaced}|[1-9]\d{{0,2}}')\d{{3}}(?:[' ]\d{{3}})*(?!\d)(?:[.,]\d+)*",
        rf"(?:(?<![\w.,)\]])[.,])?\d+(?:[.,{_DECIMAL_MARK}{_GROUP_MARK}]\d+)*",
    )
    gap = r"(?:\s|(?<=[\w,)\]])\.(?!\.)|\.(?![\d.]))+"
    return regex.compile(rf"(?V1)(?P<number>{'|'.join(numbers)})|\.{{2,}}|(?P<gap>{gap})|{_SPACED_LETTER}+|\X")


def _phrase_length(keys: list[str], first: int, notation: Notation) -> int:
    phrase, length = "", 1
    for last in range(first, len(keys)):
        phrase += keys[last]
        if phrase not in notation.key_starts:
            break
        if phrase in notation.keys:
            length = last - first + 1
    return length


def _word(key: str, start: int, notation: Notation) -> Token:
    word = notation.words.get(key)
    if key.startswith(".."):  # As in "7…12 kg".
        word = Word(KINDS["to"])
    elif word is None:
        word = Word(key if key in (GAP, "-", "/") else PUNCTUATION if _PUNCTUATION.fullmatch(key) else UNKNOWN)
    return Token(word.kind, key, start, units=word.units, needs_type=word.needs_type)


def _number(written: str, start: int, notation: Notation) -> Token:
    """Most numbers can be read in only one way, such as 0,5 and 1.250,5. For the others, the locale decides."""
    token = Token(NUMBER, written, start)
    if re.match(r"0\d|,", written):  # "05 l" is often half a litre.
        return token
    if fraction := _FRACTION.fullmatch(written):
        whole, above, below = (int(digits or 0) for digits in fraction.groups())
        is_fraction = 0 < above < below and math.gcd(above, below) == 1 and not notation.has_decimal_slash
        return token._replace(number=whole + above / below) if is_fraction else token
    if marks := {" ", "'"}.intersection(written):
        if marks != {notation.group} and (marks, notation.decimal) != ({" "}, ","):
            return token._replace(needs_locale=True)
        written = written.replace(marks.pop(), "")
    if _DECIMAL_MARK in written or _GROUP_MARK in written:
        readings = _readings(written, [_DECIMAL_MARK + _GROUP_MARK])
    else:
        readings = _readings(written, [".,", ",."])
    if len(set(readings.values())) < 2:
        return token._replace(number=next(iter(readings.values()), math.nan))
    if notation.decimal in readings and {notation.decimal, notation.group} & set(written):
        return token._replace(number=readings[notation.decimal])
    return token._replace(needs_locale=True)


def _readings(written: str, conventions: Iterable[str]) -> dict[str, float]:
    """Its value with each decimal mark that it allows. A convention is that mark and the one for thousands."""
    readings = {}
    for decimal, group in map(tuple, conventions):
        whole, _, fraction = written.partition(decimal)
        is_whole = whole.isdigit() or not whole or _THOUSANDS.fullmatch(whole.replace(group, ","))
        if is_whole and (fraction.isdigit() or not fraction):
            readings[decimal] = float(f"{whole.replace(group, '')}.{fraction}")
    return readings
