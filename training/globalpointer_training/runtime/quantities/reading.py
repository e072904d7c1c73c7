"""The engine's step for quantities. A wrong value is worse than none, so whatever is not certain gets no value."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from modeling_globalpointer.text.pairs import Pair
from modeling_globalpointer.text.spans import Span

from ...core.errors import InputError
from . import NEEDS_LOCALE, UNREADABLE
from .grammar import NeedsLocale, Quantity, Unreadable, parse
from .neighbours import is_whole
from .notations import GAP, Notation, locale_named, notation_of, notation_of_market, plain
from .tokens import tokenize

MAX_CHARACTERS, _REACH, _LONGEST_CODE = 100, 30, 20
# A width is not among these, as that of a shoe is written "8 M".
_NAMED_DIMENSIONS = {"volume": "l", "weight": "kg", "length": "m", "height": "m", "depth": "m", "diameter": "m"}
_CAPITAL = re.compile(r"\d[\s-]*([MG])(?![A-WYZa-wyz])")  # "8 M" is a shoe, and "500G" a disk.


class Quantities:
    """`types` may give each the one base unit that its quantities have."""

    def __init__(self, types: Mapping[str, str | None], locale: str | None = None) -> None:
        self.types, self._notation = types, None
        self._dimensions = {label: base or _named_dimension(label) for label, base in types.items()}
        if locale is not None:
            if not (named := locale_named(locale)):
                raise InputError(f"There is no locale {locale!r:.60}. Give a code such as de, en-GB or zh_TW.")
            self._notation = notation_of(named)
        notation_of()  # It takes a second, which the first text should not wait for.

    def __call__(self, pair: Pair, span: Span) -> dict[str, Any] | str:
        return result.as_dict() if isinstance(result := self.read(pair.text, *span, pair.market), Quantity) else result

    def read(self, text: str, start: int, end: int, label: str, market: str = "") -> Quantity | str:
        """The entity's quantity, or the reason why it has none. The time does not depend on the text's length."""
        if end - start > MAX_CHARACTERS:
            return UNREADABLE
        notation = self._notation or notation_of_market(market[:_LONGEST_CODE])
        before, after = text[max(0, start - _REACH) : start], text[end : end + _REACH]
        try:
            quantity = _read(before, text[start:end], after, notation, self._dimensions[label])
        except Unreadable as error:
            return NEEDS_LOCALE if isinstance(error, NeedsLocale) else UNREADABLE
        return quantity if self.types[label] in (None, quantity.parts[-1][1]) else UNREADABLE


def _named_dimension(label: str) -> str | None:
    bases = {base for word, base in _NAMED_DIMENSIONS.items() if word in label.lower()}
    return bases.pop() if len(bases) == 1 else None


@lru_cache(2**14)
def _read(before: str, entity: str, after: str, notation: Notation, dimension: str | None) -> Quantity:
    """It is cut into tokens together with its surroundings, which shows where its edge cuts a number or a word."""
    capitals = {letter.lower() for letter in _CAPITAL.findall(unicodedata.normalize("NFKC", entity))}
    before, entity, after = map(plain, (before, entity, after))
    text = before + entity + after
    start, end = len(before + entity) - len(entity.lstrip()), len(before) + len(entity.rstrip(". \t\n"))
    tokens = tokenize(text, notation)
    places = {token.start: place for place, token in enumerate(tokens)} | {len(text): len(tokens)}
    if (
        start >= end or start not in places or end not in places or tokens[places[start]].kind == GAP
    ):  # The dot of "Cider.75L" is one.
        raise Unreadable
    first, last = places[start], places[end]
    own = [token._replace(needs_type=True) if token.key in capitals else token for token in tokens[first:last]]
    quantity = parse(own, notation, dimension)
    if not is_whole(tokens[:first], own, tokens[last:], quantity, notation, dimension):
        raise Unreadable
    return quantity
