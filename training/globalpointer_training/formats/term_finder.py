"""Finds a list's terms in texts, in a time that does not depend on the list's length.

Terms and texts are cut into pieces: words, numbers and single other characters. A term is found where its pieces follow
each other, with or without spaces between them. So "500ml" is "500 ml", but the brand Asa is not "as a".
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Generic, NamedTuple, Protocol, TypeVar

import regex
from ahocorasick_rs import AhoCorasick, Implementation

from .matching import SearchableText, confuses_i, spelling
from .word_edges import LETTER

# A lone letter stays with its number, as "A4" is not "a 4". The x of "6x330" is no such letter.
_PIECE = r"(?:(?!x){letter})?[0-9]+|{letter}{rest}*|(?<=[0-9])[.,][0-9]+|\S"
_ANY_PIECE = regex.compile(_PIECE.format(letter=LETTER, rest=rf"[{LETTER}\p{{M}}]"), regex.V1)
_ASCII_PIECE = re.compile(_PIECE.format(letter="[a-z]", rest="[a-z]"))  # The same, several times as fast.
_UNSPACED_LETTER = rf"[\p{{L}}--{LETTER}]"
_PHRASE_BREAK = regex.compile(rf"{_UNSPACED_LETTER}\p{{M}}*\s+(?={_UNSPACED_LETTER})", regex.V1)
_ZERO_WIDTH_SPACE = "\u200b"


class HasText(Protocol):
    @property
    def text(self) -> str: ...


Term = TypeVar("Term", bound=HasText)


class Hit(NamedTuple, Generic[Term]):
    start: int
    end: int
    terms: tuple[Term, ...]  # All that are spelt so, in the list's order.


class TermFinder(Generic[Term]):
    """A term is any object with a `text`."""

    def __init__(self, terms: Iterable[Term]) -> None:
        by_key: dict[str, list[Term]] = defaultdict(list)
        for term in terms:
            if pieces := _pieces(term.text):
                by_key[_key(pieces)].append(term)
        keys = sorted(by_key)  # In order, they load twice as fast.
        self._terms = [tuple(by_key[key]) for key in keys]
        self._automaton = AhoCorasick(keys, store_patterns=False, implementation=Implementation.NoncontiguousNFA)

    def spelt_alike(self) -> Iterator[tuple[Term, ...]]:
        """Each group of several terms that are found in the same places."""
        return (terms for terms in self._terms if len(terms) > 1)

    def find_all(self, text: str) -> list[Hit[Term]]:
        """Every place where a term stands, also where they overlap, in the text's order."""
        hits = list(self._hits(text))
        if _ZERO_WIDTH_SPACE in text:  # It may stand inside a word, or part two.
            hits = list({hit[:2]: hit for hit in (*self._hits(text.replace(_ZERO_WIDTH_SPACE, " ")), *hits)}.values())
        return sorted(hits, key=lambda hit: hit[:2])

    def find_longest(self, text: str) -> list[Hit[Term]]:
        """Where terms overlap the longest wins, and of equally long ones the first."""
        chosen, taken = [], bytearray(len(text))
        for hit in sorted(self.find_all(text), key=lambda hit: hit.start - hit.end):
            if not any(taken[hit.start : hit.end]):
                taken[hit.start : hit.end] = b"\1" * (hit.end - hit.start)
                chosen.append(hit)
        return sorted(chosen, key=lambda hit: hit.start)

    def _hits(self, text: str) -> Iterator[Hit[Term]]:
        pieces = _pieces(text)
        if not (matches := self._automaton.find_matches_as_indexes(_key(pieces), overlapping=True)):
            return
        # From the place of each space in the key to the same place in the folded text, which has no spaces.
        folded = {offset + spaces: offset for spaces, offset in enumerate(accumulate(map(len, pieces), initial=0))}
        searchable = SearchableText(text)
        for number, first, last in matches:
            if place := searchable.locate(folded[first], folded[last - 1]):
                found = text[slice(*place)]
                if terms := [term for term in self._terms[number] if _agree(term.text, found)]:
                    yield Hit(*place, tuple(terms))


def _pieces(text: str) -> list[str]:
    spelt = spelling(text)
    if spelt.isascii():
        return _ASCII_PIECE.findall(spelt)
    # The automaton takes UTF-8, which has no lone surrogates.
    return _ANY_PIECE.findall(" ".join(spelt.encode(errors="replace").decode().split()))


def _key(pieces: list[str]) -> str:
    return f" {' '.join(pieces)} "


def _agree(term: str, found: str) -> bool:
    """What the pieces do not show. In Chinese or Thai, a space that the term lacks parts two phrases."""
    if term == found or (term.isascii() and found.isascii()):
        return True
    return not confuses_i(term, found) and len(_PHRASE_BREAK.findall(found)) <= len(_PHRASE_BREAK.findall(term))
