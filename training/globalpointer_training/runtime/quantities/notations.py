"""How a locale writes numbers and units, from Babel's CLDR data. pint knows how large the units are."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import NamedTuple

import pint
from babel import Locale, UnknownLocaleError
from babel.core import get_global
from babel.numbers import get_decimal_symbol, get_group_symbol
from babel.units import format_unit, get_unit_name

from ...formats.matching import spelling
from . import BASES

# The units that are read, under CLDR's names.
_METRIC = (
    *("volume-liter", "volume-deciliter", "volume-centiliter", "volume-milliliter", "volume-cubic-centimeter"),
    *("mass-kilogram", "mass-gram", "mass-milligram", "mass-microgram"),
    *("length-kilometer", "length-meter", "length-centimeter", "length-millimeter"),
)
_CUSTOMARY = (
    *("volume-gallon", "volume-quart", "volume-pint", "volume-fluid-ounce"),
    *("volume-gallon-imperial", "volume-quart-imperial", "volume-pint-imperial", "volume-fluid-ounce-imperial"),
    *("mass-pound", "mass-ounce", "length-yard", "length-foot", "length-inch"),
)
_SHOP_SPELLINGS = {
    "volume-liter": ("ltr", "litre", "litres"),
    "volume-cubic-centimeter": ("cc",),
    "volume-fluid-ounce": ("fl ounce", "fl ounces", "fluid oz"),
    "mass-kilogram": ("kgs", "kilo", "kilos", "公斤"),
    "mass-gram": ("gr", "gm", "gms"),
    "mass-microgram": ("mcg",),
    "mass-pound": ("lbs",),
    "length-meter": ("metre", "metres"),
    "length-inch": ("''",),
}
# CLDR gives these for the pound and the ounce, but a European shop means 500 g and 100 g. "#" numbers things.
_MISLEADING = ("pfund", "pond", "livre", "livres", "pund", "ons", "#")
_PLURAL_SAMPLES = (0, 1, 2, 3, 5, 11, 100, 1.5)
_LOCALE_CODE = re.compile(r"[a-zA-Z]{2,3}([-_][a-zA-Z0-9]{2,4}){0,2}")
_AFTER_NUMBER = re.compile(r"[\d.,]*\d[\s-]*(\D+)")


class Unit(NamedTuple):
    base: str
    size: float  # In the base unit.
    is_metric: bool


class Notation:
    """What all of these locales agree on. English names of units hold everywhere, unless the locale reuses one."""

    def __init__(self, locales: Sequence[Locale] = ()) -> None:
        symbols = {(get_decimal_symbol(locale), spelling(get_group_symbol(locale))) for locale in locales}
        agreed: tuple[str | None, str | None] = symbols.pop() if len(symbols) == 1 else (None, None)
        self.decimal, self.group = agreed
        shop = {key_of(name): unit_named(unit) for unit, names in _SHOP_SPELLINGS.items() for name in names}
        units = shop | _names_in([Locale("en")]) | _names_in(locales)
        self.units = {key: unit for key, unit in units.items() if unit and key not in _MISLEADING}


def key_of(name: str) -> str:
    """Without its dots and spaces, as shops write "Fl. Oz." and "floz"."""
    return "".join(spelling(name).replace(".", "").split())


@cache
def unit_named(name: str) -> Unit:
    kind, _, unit = name.partition("-")
    in_pint = re.sub("(.*)-imperial", r"imperial-\1", unit).replace("-", "_")
    return Unit(BASES[kind], _registry().Quantity(1, in_pint).m_as(BASES[kind]), name in _METRIC)


@cache
def _registry() -> pint.UnitRegistry:
    return pint.UnitRegistry()


def _names_in(locales: Iterable[Locale]) -> dict[str, Unit | None]:
    """A name that stands for several units has none."""
    meanings = defaultdict(set)
    for locale in locales:
        for unit in (*_METRIC, *_CUSTOMARY):
            for name in _spellings(unit, locale):
                meanings[key_of(name)].add(unit_named(unit))
    return {key: units.pop() if len(units) == 1 else None for key, units in meanings.items() if key}


def _spellings(unit: str, locale: Locale) -> Iterator[str]:
    for length in ("long", "short", "narrow"):
        yield get_unit_name(unit, length, locale) or ""
        for sample in _PLURAL_SAMPLES:
            if written := _AFTER_NUMBER.fullmatch(format_unit(sample, unit, length, locale=locale)):
                yield written[1]


def locale_named(code: str) -> Locale | None:
    if _LOCALE_CODE.fullmatch(code):
        with suppress(UnknownLocaleError, ValueError):
            return Locale.parse(code.replace("-", "_"))
    return None


@lru_cache(1024)
def notation_of_market(market: str) -> Notation:
    """Two letters may be a language or a country: "uk" is Ukrainian, and also the United Kingdom."""
    locales = [locale_named(market)]
    if len(market) == 2:
        [country, *_] = get_global("territory_aliases").get(market.upper(), [market.upper()])
        locales.append(locale if (locale := locale_named(f"und_{country}")) and locale.territory == country else None)
    return notation_of(*filter(None, locales))


@cache
def notation_of(*locales: Locale) -> Notation:
    return Notation(locales)
