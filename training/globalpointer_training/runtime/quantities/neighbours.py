"""Whether an entity is only a piece of what its text says, such as the end of a range or the top of a rate.

What touches it must be known to be harmless. What stands a space away may be any word of a title, so there only the
grammar's own tokens count. The patterns are the grammar's, and read away from the entity on both of its sides.
"""

import re
import unicodedata

import regex

from ...formats.words import UNSPACED
from .grammar import Quantity, Tokens, may_be_a_case, restated, sizes, without_gaps
from .notations import GAP, HARMLESS, NUMBER, UNIT, UNKNOWN, Notation, Unit
from .tokens import Token, kinds_of

_UNSPACED = regex.compile(rf"[{UNSPACED}\p{{Hangul}}]")
# Their letters are sounds, so キロ may go on to キロワット.
_SPELT_ON = regex.compile(r"[\p{Katakana}ー]{2}|\p{Thai}{2}")
_MEASURE_BEFORE, _MEASURE_AFTER = re.compile(r"[ /-]*(u[ -]?n)"), re.compile(r"[ /-]*(n[ -]?u)")
_SHORT_WORD, _LONGEST_LINK, _WIDEST_RANGE = re.compile("[a-zа-я]{1,3}"), 4, 10
_BRACKETS = ("Ps", "Pe")
_LEAST_WITH_A_REST = 0.3  # Feet and metres have one of any size: "6 ft 2", "1 m 80".


def is_whole(
    before: Tokens, own: Tokens, after: Tokens, quantity: Quantity, notation: Notation, dimension: str | None
) -> bool:
    before = before[::-1]
    if _is_touched(before, own[0]) or _is_touched(after, own[-1]):
        return False
    # A type with a dimension may well be meant for the 330 ml of "6 x 330 ml".
    is_factor = re.match(" ?x ?(u ?)?n", kinds_of(before)) or re.match(" ?x ?n", kinds_of(after))
    if is_factor and (quantity.kind or not dimension):
        return False
    if quantity.kind == "bound" and _nearest(before) & notation.negations.keys():
        return False
    own = without_gaps(own)
    if quantity.kind == "range" and kinds_of(after).startswith(" w") and may_be_a_case(own[-1].units):
        return False
    return not (_starts_earlier(before, own, notation) or _goes_on(own, after, notation))


def _is_touched(side: Tokens, edge: Token) -> bool:
    if not side or side[0].kind in " ,-/xw" or side[0].key == '"' or edge.kind in " ,":
        return False
    if not _UNSPACED.match(side[0].key):  # After 英寸, a Latin letter starts another word.
        return not (_UNSPACED.match(edge.key) and side[0].key.isalpha())
    return side[0].start > edge.start and bool(_SPELT_ON.match(edge.key[-1] + side[0].key))


def _starts_earlier(before: Tokens, own: Tokens, notation: Notation) -> bool:
    kinds, number = kinds_of(before), next(token.number for token in own if token.kind == NUMBER)
    words = _nearest(before)
    if words & notation.before.keys() or _is_linked(before, number, is_before=True):
        return True
    if match := _MEASURE_BEFORE.match(kinds):
        measure = without_gaps(before[slice(*match.span(1))][::-1])
        if restated(measure, own):
            return False
        if any(sizes([*measure, *own[:2]])):  # The second half of "6 ft 2 in".
            return True
    if words & {"/", *notation.before_round} and number in (1, 10, 100, 1000):  # As in "pro 100 g".
        return True
    if re.match(" - n", kinds):  # Titles also part their words so, as in "SPF 30 - 4 fl oz".
        return not before[3].number >= number
    if re.match("[,u]n", kinds):  # As in 1:5 or 1'5.
        return unicodedata.category(before[0].key[0]) not in _BRACKETS
    return bool(re.match(r" ?[-t&/] ?(u[ -]?)?n|/| ?/ ?\? ?n", kinds))  # The rest of a range or of a rate.


def _goes_on(own: Tokens, after: Tokens, notation: Notation) -> bool:
    kinds, last = kinds_of(after), own[-1]
    number = [token.number for token in own if token.kind == NUMBER][-1]
    if _nearest(after) & notation.after.keys() or _is_linked(after, number, is_before=False):
        return True
    if match := _MEASURE_AFTER.match(kinds):
        measure = without_gaps(after[slice(*match.span(1))])
        if restated(own, measure):
            return False
        if any(sizes([*own[-2:], *measure])):
            return True
    if re.match(" ?/(?! ?w)| ?[t&] ?n|-n(?! ?w)| ?- ?n(?![ -]?[w?])", kinds):  # The rest of a rate or of a range.
        return True
    if last.kind != UNIT:
        return False
    if re.match("([ ,x]| ?-)?u", kinds) and after[kinds.index(UNIT)].key not in ("in", '"'):  # As in "ft.-lb".
        return True
    if last.key == "in" and (re.match("[ -]n", kinds) or "one" in _nearest(after)):  # As in "2 in 1".
        return True
    if re.match(" ?,?r", kinds):  # As in "5 gallon (US)".
        return any(unit.base == "l" and not unit.is_metric for unit in last.units)
    return bool(re.match(r" n(?! ?[wux]|[-?])", kinds)) and any(_is_rest(after[1], number, unit) for unit in last.units)


def _is_rest(bare: Token, number: float, unit: Unit) -> bool:
    """Whether a number with no unit may finish the amount before it, as in "6 ft 2", "1 kg 500" or "2 l 1/2"."""
    if unit.base == "m" and unit.size > _LEAST_WITH_A_REST:
        return True
    is_fraction, is_thousandths = "/" in bare.key and bare.number < 1, unit.size == 1 and 100 <= bare.number < 1000
    return number < 10 and number.is_integer() and (is_fraction or is_thousandths)


def _nearest(side: Tokens) -> set[str]:
    """The first word that may matter, as "up to" does in "up to approx. 5 kg". A short one may be just an article."""
    words = [token for token in side if token.kind not in (GAP, HARMLESS) and token.key not in "(:-"][:2]
    is_short = words and words[0].kind == UNKNOWN and _SHORT_WORD.fullmatch(words[0].key)
    return {word.key for word in words[: 2 if is_short else 1]}


def _is_linked(side: Tokens, number: float, is_before: bool) -> bool:
    """Whether a short word leads to a number that could be the other end of a range, in any language."""
    match = re.match(" ([?/u]+) (?:u ?)?n" if is_before else " ([?/u]+) n ?u", kinds_of(side))
    if not match or sum(len(token.key) for token in side[slice(*match.span(1))]) > _LONGEST_LINK:
        return False
    other = side[match[0].index(NUMBER)].number
    low, high = (other, number) if is_before else (number, other)
    return low < high <= _WIDEST_RANGE * low
