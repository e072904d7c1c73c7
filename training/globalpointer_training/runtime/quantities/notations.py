"""How a locale writes numbers, units and the words around them.

Babel's CLDR data names the units, and pint knows their sizes. `words.csv` has the rest. Each of its rows holds in the
`locales` that it names, or else everywhere, and a later row overrules an earlier one. Its `role` is one of these:

    unit, unit by type     `meaning` is a unit in pint's words. The second needs a type that says its dimension.
    second meaning         A pattern of amounts that also need such a type, such as 5g.
    harmless               It may stand beside an amount and changes nothing.
    times, to, and, ...    It joins amounts, as `KINDS` lists.
    before, after          It changes the amount that it stands before or after. A bound has its operator as `meaning`.
    before a round number  It makes a rate of 100 g, but not of 11 inch.
    negation               It turns round the bound that it stands before.
    other                  It is not the unit that it seems to be.
"""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import pint
from babel import Locale, UnknownLocaleError
from babel.core import get_global
from babel.numbers import get_decimal_symbol, get_group_symbol
from babel.units import format_unit, get_unit_name

from ...formats.matching import spelling
from . import BASES

# Each kind of token is one character, so that the grammar can be written in regular expressions.
NUMBER, UNIT, HARMLESS, UNKNOWN, GAP, PUNCTUATION = "nuw? ,"
KINDS = {"harmless": HARMLESS, "times": "x", "to": "t", "and": "&", "between": "b", "region": "r", "other": UNKNOWN}

# The units that are read, under CLDR's names.
_METRIC = (
    *("volume-liter", "volume-deciliter", "volume-centiliter", "volume-milliliter", "volume-cubic-centimeter"),
    *("mass-kilogram", "mass-gram", "mass-milligram", "mass-microgram"),
    *("length-kilometer", "length-meter", "length-centimeter", "length-millimeter"),
)
_US_VOLUMES = ("volume-gallon", "volume-quart", "volume-pint", "volume-fluid-ounce")
_CUSTOMARY = (
    *(f"{unit}{system}" for unit in _US_VOLUMES for system in ("", "-imperial")),
    *("mass-pound", "mass-ounce", "length-yard", "length-foot", "length-inch"),
)
# In other languages than English, their names are also those of money, rooms, legs, sizes or a country's own measures.
_HOMONYMS = ("pound", "quart", "pint", "yard", "foot")
_PLURAL_SAMPLES = (0, 1, 2, 3, 5, 11, 100, 1.5)
_LOCALE_CODE = re.compile(r"[a-zA-Z]{2,3}([-_][a-zA-Z0-9]{2,4}){0,2}")
_AFTER_NUMBER = re.compile(r"[\d.,]*\d[\s-]*(\D+)")
_RAISED_DIGIT = re.compile("[²³¹⁰⁴-⁹₀-₉]")
_MARKS = str.maketrans("\N{HEBREW PUNCTUATION GERESH}\N{HEBREW PUNCTUATION GERSHAYIM}॰\N{WAVE DASH}", "'\".~")


class Unit(NamedTuple):
    name: str
    base: str
    size: float  # In the base unit.
    is_metric: bool


class Word(NamedTuple):
    kind: str
    units: tuple[Unit, ...] = ()  # At most one of each dimension.
    needs_type: bool = False


class Notation:
    """What all of these locales agree on. English names of units hold everywhere, unless the locale reuses one."""

    def __init__(self, locales: Sequence[Locale] = ()) -> None:
        symbols = {(get_decimal_symbol(locale), spelling(get_group_symbol(locale))) for locale in locales}
        agreed: tuple[str | None, str | None] = symbols.pop() if len(symbols) == 1 else (None, None)
        self.decimal, self.group = agreed
        self.has_decimal_slash = any(locale.language == "fa" for locale in locales)

        self.words = _common_words() | _agreed(word for locale in locales for word in _own_words(locale).items())
        ounces = Word(UNIT, (unit_named("ounce"), *self.words["fl oz"].units), needs_type=True)
        self.words |= {key: ounces for key, word in self.words.items() if word.units == ounces.units[:1]}

        rows = [row for locale in (None, *locales) for row in _rows(locale)]
        self.before, self.after, self.before_round, self.negations = (
            {key: row["meaning"] for row in rows if row["role"] == role for key in _keys(row["spellings"].split("|"))}
            for role in ("before", "after", "before a round number", "negation")
        )
        changing = (key for locale in (Locale("en"), *locales) for key in _powers_and_times(locale))
        self.after |= {key: "a power or a rate" for key in changing if key not in self.words}
        patterns = "|".join(row["spellings"] for row in rows if row["role"] == "second meaning")
        self.second_meaning = re.compile(rf"(?<![\d.,])(?:{patterns})$")
        self.keys = {*self.words, *self.before, *self.after, *self.before_round, *self.negations}
        self.key_starts = {key[:end] for key in self.keys for end in range(1, len(key) + 1)}


def plain(text: str) -> str:
    """Its spelling, in which 10² is not 102."""
    return spelling(text if text.isascii() else _RAISED_DIGIT.sub(r"^\g<0>", text).translate(_MARKS))


def _keys(names: Iterable[str]) -> Iterator[str]:
    """Dots count as spaces, and both may be left out, as shops write "Fl. Oz." and "floz"."""
    for name in names:
        if parts := plain(name).replace(".", " ").split():
            yield from (" ".join(parts), "".join(parts))


@cache
def unit_named(name: str) -> Unit:
    amount: pint.Quantity = _registry().Quantity(name)
    [base] = (base for base in BASES.values() if amount.is_compatible_with(base))
    return Unit(name, base, amount.m_as(base), name not in map(_in_pint, _CUSTOMARY))


def _in_pint(unit: str) -> str:
    return re.sub("(.*)-imperial", r"imperial-\1", unit.partition("-")[2]).replace("-", "_")


@cache
def _registry() -> pint.UnitRegistry:
    return pint.UnitRegistry()


@cache
def _table() -> list[dict[str, str]]:
    with Path(__file__).with_name("words.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _rows(locale: Locale | None) -> list[dict[str, str]]:
    """Those of this locale alone, or those that hold everywhere."""
    if locale is None:
        return [row for row in _table() if not row["locales"]]
    codes = {locale.language, f"{locale.language}_{locale.script}", f"{locale.language}_{locale.territory}"}
    return [row for row in _table() if codes.intersection(row["locales"].split())]


def _listed_words(locale: Locale | None) -> dict[str, Word]:
    words: dict[str, Word] = {}
    for row in _rows(locale):
        if (role := row["role"]).startswith("unit"):
            word = Word(UNIT, tuple(map(unit_named, row["meaning"].split())), needs_type=role != "unit")
        elif role in KINDS:
            word = Word(KINDS[role])
        else:
            continue
        words |= dict.fromkeys(_keys(row["spellings"].split("|")), word)
    return words


@cache
def _common_words() -> dict[str, Word]:
    return _named_units(Locale("en")) | _listed_words(None)


def _own_words(locale: Locale) -> dict[str, Word]:
    common, words = _common_words(), {}
    for key, word in _named_units(locale).items():
        if key not in common:
            words[key] = word._replace(needs_type=any(unit.name in _HOMONYMS for unit in word.units))
        elif common[key].kind != UNKNOWN and common[key].units != word.units:
            words[key] = word
    # CLDR gives some countries an imperial gallon beside an American pint. The gallon decides for all.
    if "gallon" in words and words["gallon"].units == (unit_named("imperial_gallon"),):
        imperial = {(unit_named(name),): (unit_named(f"imperial_{name}"),) for name in map(_in_pint, _US_VOLUMES)}
        words |= {
            key: word._replace(units=imperial[word.units]) for key, word in common.items() if word.units in imperial
        }
    return words | _listed_words(locale)


def _named_units(locale: Locale) -> dict[str, Word]:
    return _agreed(
        (key, Word(UNIT, (unit_named(_in_pint(unit)),)))
        for unit in (*_METRIC, *_CUSTOMARY)
        for key in _keys(_names(unit, locale))
    )


def _agreed(words: Iterable[tuple[str, Word]]) -> dict[str, Word]:
    """A word with several meanings has none."""
    meanings = defaultdict(set)
    for key, word in words:
        meanings[key].add(word)
    return {key: own.pop() if len(own) == 1 else Word(UNKNOWN) for key, own in meanings.items()}


def _powers_and_times(locale: Locale) -> Iterator[str]:
    """Its words for "square" and "cubic", among those for the metre, and those that end a rate."""
    units = ("area-square-meter", "volume-cubic-meter", "duration-hour", "duration-minute")
    return _keys(word for unit in units for name in _names(unit, locale) for word in name.split() if len(word) > 2)


def _names(unit: str, locale: Locale) -> Iterator[str]:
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
