"""The id of each entity's term in a catalogue: the same name or, on request, the nearest by spelling."""

import logging
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import regex

from ...core.errors import InputError
from ...formats.containers.files import name_of
from ...formats.matching import confuses_i, spelling
from .terms import MAX_TERM_CHARACTERS, Term, read_terms

logger = logging.getLogger(__name__)

_CACHED = 100_000
_ROUNDING = 1e-9

Match = tuple[str | None, float | None]  # An id and a similarity.
_NO_MATCH: Match = None, None

# Digits, Chinese numerals, and Roman ones that cannot be taken for a letter.
_NUMBER = regex.compile(r"(?:(?<![\w.])\.)?[0-9]+(?:[.,][0-9]+)*|[^\p{Numeric_Type=None}0-9]+|\b[ivx]{2,}\b")


class _Name(NamedTuple):
    folded: str
    numbers: str

    @classmethod
    def of(cls, text: str) -> "_Name":
        spelt = spelling(text)
        return cls("".join(spelt.split()), " ".join(_NUMBER.findall(spelt)).replace(",", "."))


class Catalogue:
    """Similarity is the share of two names' characters that they have in common, in order, once both are folded.

    Names with different numbers are never alike: model 14 is one character from model 13, and another thing.

    Args:
        terms: A table with the columns term, label and id.
        labels: The model's types. The catalogue's others draw a warning.
    """

    def __init__(self, terms: Any, min_similarity: float = 1.0, labels: Collection[str] | None = None) -> None:
        self._terms: dict[str, dict[_Name, list[Term]]] = defaultdict(dict)  # Those with an id, under each name.
        clashes = []
        for term in read_terms(terms):
            alike = self._terms[term.label].setdefault(_Name.of(term.text), [])
            if term.id and (first := _id_among(alike, term.text)) is None:
                alike.append(term)
            elif term.id and term.id != first:
                clashes.append(term.text)
        name = name_of(terms)
        self._terms = {label: own for label, own in self._terms.items() if any(own.values())}
        self.types = list(self._terms)
        if not self.types:
            raise InputError(f"{name} holds no ids. A catalogue has the columns term, label and id.")
        if clashes:
            logger.warning(
                f"{name}: {len(clashes):,} terms, such as {clashes[0]!r}, have several ids. The first is used."
            )
        if labels is not None and (unknown := sorted(self._terms.keys() - labels)):
            logger.warning(f"{name}: the model lacks the types {unknown!r:.200}. Its types are {list(labels)!r:.500}.")
        self._near = {label: _Names(own, min_similarity) for label, own in self._terms.items() if min_similarity < 1}
        self._cached = lru_cache(_CACHED)(self._match)

    def match(self, text: str, label: str) -> Match:
        is_possible = label in self._terms and len(text) <= 2 * MAX_TERM_CHARACTERS
        return self._cached(text, label) if is_possible else _NO_MATCH

    def _match(self, text: str, label: str) -> Match:
        terms, name = self._terms[label], _Name.of(text)
        if name not in terms:
            nearest, similarity = self._near[label].nearest(name) if self._near else (None, None)
            return (terms[nearest][0].id, similarity) if nearest and terms[nearest] else _NO_MATCH
        return (identifier, 1.0) if (identifier := _id_among(terms[name], text)) else _NO_MATCH


def _id_among(terms: Iterable[Term], text: str) -> str | None:
    """Of terms that fold as the text does."""
    return next((term.id for term in terms if not confuses_i(term.text, text)), None)


class _Names:
    """The terms of one type. Only those with the same numbers, and near in length and letters, are compared in full."""

    def __init__(self, names: Iterable[_Name], min_similarity: float) -> None:
        self._least = min_similarity - _ROUNDING
        self._names = sorted(names, key=lambda name: len(name.folded))
        folded = [name.folded for name in self._names]
        self._folded, self._letters = np.array(folded, object), _letter_sets(folded)
        self._lengths = np.fromiter(map(len, folded), np.int64)
        numbers = (name.numbers for name in self._names)
        self._groups: dict[str, int] = {}  # A small integer for each set of numbers.
        self._group_of = np.fromiter((self._groups.setdefault(each, len(self._groups)) for each in numbers), np.int64)

    def nearest(self, name: _Name) -> tuple[_Name | None, float | None]:
        from rapidfuzz import distance, process

        if not name.folded or name.numbers not in self._groups:
            return None, None
        near = self._candidates(name)
        best = process.extractOne(name.folded, self._folded[near].tolist(), scorer=distance.Indel.normalized_similarity)
        if best is None or best[1] < self._least:
            return None, None
        _, similarity, number = best
        return self._names[near[number]], round(similarity, 4)

    def _candidates(self, name: _Name) -> np.ndarray:
        length = len(name.folded)
        least_ratio = max(self._least / (2 - self._least), _ROUNDING)  # Of the shorter name's length to the longer's.
        first, last = np.searchsorted(self._lengths, [math.ceil(length * least_ratio), int(length / least_ratio) + 1])
        # A letter that only one of two names has costs an edit.
        edits = np.bitwise_count(self._letters[first:last] ^ _letter_sets([name.folded]))
        near = first + np.flatnonzero(edits <= (1 - self._least) * (length + self._lengths[first:last]))
        return near[self._group_of[near] == self._groups[name.numbers]]


def _letter_sets(names: Sequence[str]) -> np.ndarray:
    """64 bits for each name, one set for each of its characters."""
    codes = np.frombuffer("".join(names).encode("utf-32-le", "replace"), np.uint32)
    starts = np.cumsum([0, *map(len, names[:-1])])
    return np.bitwise_or.reduceat(np.uint64(1) << (codes % 64).astype(np.uint8), starts)
