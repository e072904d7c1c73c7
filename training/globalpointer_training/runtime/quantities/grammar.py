"""From an entity's tokens to its quantity. Every token must have a place in one of a few forms, or there is none.

The patterns are over the tokens' kinds: n is a number, u a unit, w a harmless word, ? an unknown one, x a sign of
multiplication, t a word like "to", & one like "and", b one like "between", r a region, and a comma other punctuation.
"""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

from .notations import GAP, HARMLESS, NUMBER, PUNCTUATION, UNIT, Notation, Unit
from .tokens import Token, kinds_of

_OPERATORS = ("<", "<=", ">", ">=")
_RESTATED = 0.05  # How far a label's metric and customary amounts may differ.
_SUMS = {("foot", "inch"), ("pound", "ounce"), ("meter", "centimeter"), ("kilogram", "gram"), ("liter", "milliliter")}

_AMOUNT = "nu(?:nu)?"
_SAID_TWICE = re.compile(rf"({_AMOUNT})[w,/-]*({_AMOUNT})")
_RANGE = re.compile(rf"(n|{_AMOUNT})([t&-])({_AMOUNT})")
_FACTOR = re.compile(rf"({_AMOUNT}|n)w*")
_PRODUCT = re.compile(rf"{_FACTOR.pattern}(?:x{_FACTOR.pattern})+")

Tokens = Sequence[Token]
Amount = tuple[float, str | None]  # A value and its base unit. A count has none.


class Unreadable(ValueError):
    """The text holds no quantity that is certain."""


class NeedsLocale(Unreadable):
    """Its number may be a thousand times larger or smaller."""


class Quantity(NamedTuple):
    kind: str | None  # A plain amount has none.
    parts: tuple[Amount, ...]
    operator: str | None = None  # Of a bound.

    def as_dict(self) -> dict[str, Any]:
        """Only a plain amount has a `value` of its own, so that nothing else is taken for one."""
        parts = [{"value": value, "unit": unit} for value, unit in self.parts]
        operator = {"operator": self.operator} if self.operator else {}
        return {"kind": self.kind, **operator, "parts": parts} if self.kind else parts[0]


class _Size(NamedTuple):
    number: float
    unit: Unit

    @property
    def value(self) -> float:
        """It is rounded, so that "500ml" and "0,5 l" are equal."""
        return float(f"{self.number * self.unit.size:.10g}")

    @property
    def amount(self) -> Amount:
        return self.value, self.unit.base


def parse(tokens: Tokens, notation: Notation, dimension: str | None) -> Quantity:
    """`dimension` is the base unit that the entity's type suggests. It settles what has a second meaning."""
    kinds = kinds_of(tokens)
    if NUMBER not in kinds or UNIT not in kinds:
        raise Unreadable
    if any(token.needs_locale for token in tokens):
        raise NeedsLocale
    first, end = kinds.index(NUMBER), max(kinds.rindex(NUMBER), kinds.rindex(UNIT)) + 1
    quantity = _of_numbers(tokens[first:end], notation, dimension, "b" in kinds[:first], HARMLESS in kinds[end:])
    tail = tokens[end + 2 :] if kinds.startswith("/w", end) else tokens[end:]  # As in "500 g/bag".
    before = [notation.before.get(token.key, token.kind) for token in tokens[:first] if _matters(token)]
    after = [notation.after.get(token.key) for token in tail if _matters(token)]
    if quantity.kind == "range" and before in (["b"], [">="]):  # As in "from 5 to 10 kg".
        before = []
    match [*before, *after]:
        case []:
            return quantity
        case [operator] if operator in _OPERATORS and not quantity.kind:
            return Quantity("bound", quantity.parts, operator)
    raise Unreadable


def _matters(token: Token) -> bool:
    return token.kind not in (GAP, HARMLESS, PUNCTUATION)


def _of_numbers(
    written: Tokens, notation: Notation, dimension: str | None, is_between: bool, has_container: bool
) -> Quantity:
    """From an entity's first number to its last number or unit."""
    tokens = without_gaps(written)
    kinds = kinds_of(tokens)
    match = _SAID_TWICE.fullmatch(kinds)
    if match and (size := restated(tokens[: match.end(1)], tokens[match.start(2) :])):
        return Quantity(None, (size.amount,))
    if _PRODUCT.fullmatch(kinds) and all(unit.base == "m" for token in tokens for unit in token.units):
        if "nx n" in kinds_of(written) or "nw" in kinds:  # "2x 1 m" is two cables.
            raise Unreadable
        return _dimensions(_factors(tokens), dimension)
    if kinds != "nunu" and notation.second_meaning.search("".join(token.key for token in written)):
        tokens[-1] = tokens[-1]._replace(needs_type=True)
    if _PRODUCT.fullmatch(kinds):
        return _multipack(_factors(tokens), dimension)
    if (match := _RANGE.fullmatch(kinds)) and (match[2] != "&" or is_between):
        high = _size(tokens[match.start(3) :], dimension)
        low = _size([tokens[0], tokens[-1]] if match[1] == NUMBER else tokens[: match.end(1)], dimension)
        is_doubtful = has_container and may_be_a_case([high.unit])
        if low.unit.base == high.unit.base and low.value < high.value and not is_doubtful:
            return Quantity("range", (low.amount, high.amount))
    return Quantity(None, (_size(tokens, dimension).amount,))


def may_be_a_case(units: Sequence[Unit]) -> bool:
    """Of a range in these units with a container after it: "6-12 oz cans" are six cans."""
    return any(not unit.is_metric for unit in units)


def without_gaps(tokens: Tokens) -> list[Token]:
    """And without the hyphen of "24-inch"."""
    tokens = [token for token in tokens if token.kind != GAP]
    hyphens = {match.start() + 1 for match in re.finditer("n-u", kinds_of(tokens))}
    return [token for place, token in enumerate(tokens) if place not in hyphens]


def _size(tokens: Tokens, dimension: str | None) -> _Size:
    """The one amount that they are."""
    for size in sizes(tokens):
        if len(tokens) > 2 or not tokens[1].needs_type or size.unit.base == dimension:
            return size
    raise Unreadable


def sizes(tokens: Tokens) -> Iterator[_Size]:
    """Each amount that they may be, whatever their type: a number and its unit, or a sum such as "1 lb 4 oz"."""
    kinds = kinds_of(tokens)
    if kinds == "nu":
        yield from (_Size(tokens[0].number, unit) for unit in tokens[1].units if _suits(tokens[0], unit))
    elif kinds == "nunu":
        for large, small in product(sizes(tokens[:2]), sizes(tokens[2:])):
            rest = small.value / large.unit.size
            if (large.unit.name, small.unit.name) in _SUMS and large.number.is_integer() and rest < 0.9999:
                yield _Size(large.number + rest, large.unit)


def _suits(number: Token, unit: Unit) -> bool:
    """A slash also parts two sizes, as in "3/4 mm", or a count from a size, as in "3/16 oz"."""
    _, slash, below = number.key.partition("/")
    if not slash:
        return not math.isnan(number.number)
    if unit.is_metric:
        denominators: Sequence[int] = (2, 4) if unit.size >= 0.5 else ()
    else:
        denominators = (2, 4, 8, 16, 32, 64) if unit.name == "inch" else (2, 3, 4, 8)
    return int(below) in denominators and not math.isnan(number.number)


def restated(first: Tokens, second: Tokens) -> _Size | None:
    """As in "8 oz (227 g)". The metric one counts, and each says what the other's unit is."""
    for one, other in product(sizes(first), sizes(second)):
        tolerance = _RESTATED if one.unit.is_metric != other.unit.is_metric else 1e-6
        is_comparable = one.unit != other.unit and one.unit.base == other.unit.base
        if is_comparable and math.isclose(one.value, other.value, rel_tol=tolerance):
            return other if other.unit.is_metric else one
    return None


def _factors(tokens: Tokens) -> list[Tokens]:
    return [tokens[slice(*match.span(1))] for match in _FACTOR.finditer(kinds_of(tokens))]


def _dimensions(factors: Sequence[Tokens], dimension: str | None) -> Quantity:
    """Either each has its unit, or only the last, as in "20 x 30 cm"."""
    *others, last = factors
    if len(last) == 2 and all(len(factor) == 1 for factor in others):
        factors = [[factor[0], last[1]] for factor in factors]
    if len(factors) > 3:
        raise Unreadable
    return Quantity("dimensions", tuple(_size(factor, dimension).amount for factor in factors))


def _multipack(factors: Sequence[Tokens], dimension: str | None) -> Quantity:
    """As "6 x 330 ml"."""
    counts = [factor[0].number for factor in factors if len(factor) == 1]
    if len(counts) != len(factors) - 1 or not all(count.is_integer() and count for count in counts):
        raise Unreadable
    size = _size(max(factors, key=len), dimension)
    if size.unit.base == "m":
        raise Unreadable
    return Quantity("multipack", ((int(math.prod(counts)), None), size.amount))
