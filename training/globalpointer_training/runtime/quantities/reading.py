"""The engine's step for quantities. Whatever it is not sure of gets no value."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from modeling_globalpointer.answers.answer import Answer
from modeling_globalpointer.text.pairs import Pair

from ...core.errors import InputError
from . import NEEDS_LOCALE, UNREADABLE
from .measures import Measure, NeedsLocale, Unreadable, read_measures
from .notations import Notation, Unit, locale_named, notation_of, notation_of_market, unit_named

MAX_CHARACTERS, _LONGEST_CODE = 100, 20
_RESTATED = 0.05  # How far a label's two ways to give one amount may differ.

_TIMES, _RANGE, _ASIDE = ("x", "×", "*", "х"), ("-", "~", "〜", "to"), ("", "/", "(", ",", "|", "-")
# Words may stand around a quantity, but no sign or fraction bar, and no letter may touch its number.
_BEFORE = re.compile(r"(?:[^<>≤≥±+/=×*$€£¥%]*[^<>≤≥±+/=×*$€£¥%a-z.,-])?(?<!\bx )(?<!\bper )|[a-z ]+\.")
_AFTER = re.compile(r"(?!\s*(?:per|x|us|uk|eu)\b)[^<>≤≥±+/=×*%]*")
# An entity's edge that cuts a number or a word, as that of "5 l" in "0,5 l" or of "5 m" in "5 ml".
_CUT_AT_START = re.compile(r"(?<=\d)[\d.,/]|(?<=\d[.,/])\d|(?<=\s\.)\d")
_CUT_AT_END = re.compile(r"(?<=[A-Za-z])[A-WYZa-wyz²³]")
# Beside these, a shop's "oz" is often a fluid ounce.
_LIQUID = re.compile(
    r"(?i)\b(?:liquid|fluid|fl|bottle|can|drink|juice|oil|lotion|spray|serum|shampoo|conditioner|moisturizer|sunscreen"
    r"|detergent|cleaner|remover)s?\b"
)

Amount = tuple[float, str | None]  # A value and its base unit. A count has none.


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


class Quantity(NamedTuple):
    kind: str | None  # Only one with several parts has a kind.
    parts: tuple[Amount, ...]

    def as_dict(self) -> dict[str, Any]:
        parts = [{"value": value, "unit": unit} for value, unit in self.parts]
        return {"kind": self.kind, "parts": parts} if self.kind else parts[0]


class Quantities:
    """`types` may give each the one base unit that its quantities have."""

    def __init__(self, types: Mapping[str, str | None], locale: str | None = None) -> None:
        self.types, self._notation = types, None
        if locale is not None:
            if not (named := locale_named(locale)):
                raise InputError(f"There is no locale {locale!r:.60}. Give a code such as de, en-GB or zh_TW.")
            self._notation = notation_of(named)
        notation_of()  # It takes a second, which the first text should not wait for.

    def __call__(self, pair: Pair, answer: Answer) -> None:
        for span in answer:
            if span.label not in self.types:
                continue
            if isinstance(result := self._read(pair, *span), Quantity):
                answer.entity_keys[span]["quantity"] = result.as_dict()
            else:
                answer.notes.append(result)

    def _read(self, pair: Pair, start: int, end: int, label: str) -> Quantity | str:
        if end - start > MAX_CHARACTERS or _CUT_AT_START.match(pair.text, start) or _CUT_AT_END.match(pair.text, end):
            return UNREADABLE
        notation = self._notation or notation_of_market(pair.market[:_LONGEST_CODE])
        text, base, name = pair.text[start:end], self.types[label], label.lower()
        quantity = _remembered(text, notation, base, base == "l" if base else "volume" in name)
        if base or "weight" in name or not isinstance(quantity, Quantity):
            return quantity
        as_fluid = _remembered(text, notation, None, True)
        has_two_meanings = isinstance(as_fluid, Quantity) and as_fluid != quantity
        return UNREADABLE if has_two_meanings and _LIQUID.search(pair.text) else quantity


@lru_cache(2**16)
def _remembered(text: str, notation: Notation, base: str | None, is_volume: bool) -> Quantity | str:
    try:
        quantity = _read_quantity(text, notation, is_volume)
    except Unreadable as error:
        return NEEDS_LOCALE if isinstance(error, NeedsLocale) else UNREADABLE
    return quantity if base in (None, quantity.parts[-1][1]) else UNREADABLE


def _read_quantity(text: str, notation: Notation, is_volume: bool) -> Quantity:
    measures, after = read_measures(text, notation)
    if is_volume:
        measures = [measure._replace(unit=measure.unit and _as_fluid(measure.unit, notation)) for measure in measures]
    units = [measure.unit for measure in measures if measure.unit]
    if not (units and _BEFORE.fullmatch(measures[0].before) and _AFTER.fullmatch(after)):
        raise Unreadable
    joints = {measure.before.strip() for measure in measures[1:]}
    if not joints:
        return Quantity(None, (_Size(measures[0].number, units[0]).amount,))
    if joints.issubset(_TIMES):
        return _product(measures, units)
    if len(measures) == 2 and measures[1].unit:
        first, second = (_Size(measure.number, measure.unit or units[-1]) for measure in measures)
        return _of_two(first, joints.pop(), second)
    raise Unreadable


def _of_two(first: _Size, joint: str, second: _Size) -> Quantity:
    has_two_units = first.unit != second.unit
    if has_two_units and joint in _ASIDE and (size := _restated(first, second)):
        return Quantity(None, (size.amount,))
    if first.unit.base != second.unit.base:
        raise Unreadable
    if joint in _RANGE and first.value < second.value:
        return Quantity("range", (first.amount, second.amount))
    if has_two_units and not joint and first.number.is_integer() and second.value < first.unit.size:  # As "1 lb 4 oz".
        return Quantity(None, (_Size(first.number + second.value / first.unit.size, first.unit).amount,))
    raise Unreadable


def _restated(first: _Size, second: _Size) -> _Size | None:
    """As in "8 oz (227 g)". The metric one counts, and also says which kind of ounce the other is."""
    exact, rough = (second, first) if second.unit.is_metric else (first, second)
    if exact.unit.base == "l":
        rough = _Size(rough.number, _as_fluid(rough.unit, notation_of()))
    is_same = exact.unit.base == rough.unit.base and math.isclose(exact.value, rough.value, rel_tol=_RESTATED)
    return exact if is_same else None


def _as_fluid(unit: Unit, notation: Notation) -> Unit:
    """Shops often write "oz" for "fl oz"."""
    return notation.units.get("floz", unit) if unit == unit_named("mass-ounce") else unit


def _product(measures: Sequence[Measure], units: Sequence[Unit]) -> Quantity:
    """As "20 x 30 cm", where the last unit is that of all, or as "6 x 330 ml"."""
    if all(unit.base == "m" for unit in units) and measures[-1].unit:
        return Quantity("dimensions", tuple(_Size(number, unit or units[-1]).amount for number, unit, _ in measures))
    counts = [number for number, unit, _ in measures if not unit]
    if len(units) == 1 and units[0].base != "m" and all(count.is_integer() for count in counts):
        [size] = (_Size(number, unit) for number, unit, _ in measures if unit)
        return Quantity("multipack", ((int(math.prod(counts)), None), size.amount))
    raise Unreadable
