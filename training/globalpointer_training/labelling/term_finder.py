"""Finds a list's terms in texts, in a time that does not depend on the list's length."""

from collections.abc import Iterable
from typing import NamedTuple

from ahocorasick_rs import AhoCorasick, Implementation

from ..formats.matching import SearchableText, fold, is_word_edge
from ..runtime.terms import Term


class Hit(NamedTuple):
    start: int
    end: int
    terms: tuple[Term, ...]  # One for each label that the list gives it.


class TermFinder:
    def __init__(self, terms: Iterable[Term]) -> None:
        self._terms: dict[str, tuple[Term, ...]] = {}
        self.labels: set[str] = set()
        for term in terms:
            known = self._terms.get(key := _spelling(term.text), ())
            if not known or all(term.label != other.label for other in known):
                self._terms[key] = (*known, term)
                self.labels.add(term.label)
        patterns = sorted(key.replace(" ", "") for key in self._terms)  # In order, they load twice as fast.
        self._automaton = AhoCorasick(patterns, store_patterns=False, implementation=Implementation.NoncontiguousNFA)

    def __call__(self, text: str) -> list[Hit]:
        """Where terms overlap the longest wins, and of equally long ones the first."""
        folded, starts, ends = SearchableText(text).folded
        matches = self._automaton.find_matches_as_indexes(folded, overlapping=True)
        places = {(starts[start], ends[end]) for _, start, end in matches if start in starts and end in ends}
        hits, taken = [], bytearray(len(text))
        for start, end in sorted(places, key=lambda place: (place[0] - place[1], place[0])):
            is_free = not any(taken[start:end]) and is_word_edge(text, start) and is_word_edge(text, end)
            if is_free and (terms := self._terms.get(_spelling(text[start:end]))):
                taken[start:end] = b"\1" * (end - start)
                hits.append(Hit(start, end, terms))
        return sorted(hits)


def _spelling(text: str) -> str:
    """Folding drops spaces, but the brand Asa must not match "as a"."""
    return " ".join(map(fold, text.split()))
