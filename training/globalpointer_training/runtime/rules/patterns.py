"""Finds many regular expressions in a text at once. RE2 runs them, in a time that is linear in the text's length."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any

from modeling_globalpointer.text.spans import trim

from ...core.errors import import_extra
from ...formats.word_edges import is_inside_number, is_whole_words

ENTITY_GROUP = "entity"  # RE2 cannot look around, so a pattern may name the part of its match that counts.

_PATTERNS_IN_A_FILTER = 4000
_REACH = 1000  # The bytes after a match that are surely read for a longer one, and the most that are read again.
_SURROGATE = re.compile("[\ud800-\udfff]")
_OTHER_SPACE = re.compile(r"[^\S\t\n\f\r ]")  # RE2's \s knows only those five.
_CODE_POINT = re.compile(r"(?i)\\x(?:\{0*([0-9a-f]{1,4})\}|([0-9a-f]{2}))")
_ASCII_BOUNDARY = re.compile(r"\b", re.ASCII)


class BadPattern(ValueError):
    """Its arguments are the pattern's number and the cause."""


class PatternFinder:
    """One pass finds the literal parts of many patterns, and only the patterns whose parts are there are run.

    Every kind of space is read as a plain one, except by a pattern that itself names another kind.
    """

    def __init__(self, patterns: Sequence[str]) -> None:
        self._re2: Any = import_extra("re2", "rules")
        self._patterns, self._options = patterns, self._re2.Options()
        self._options.log_errors = False
        numbers: dict[bool, list[int]] = {}
        for number, pattern in enumerate(patterns):
            numbers.setdefault(_names_other_space(pattern), []).append(number)
        self._filters = {keeps_spaces: list(self._filters_of(own)) for keeps_spaces, own in numbers.items()}

    def find_all(self, text: str) -> Iterator[tuple[int, int, int]]:
        """The start, the end and the pattern's number of each match that is not blank."""
        valid = text if text.isascii() else _SURROGATE.sub(" ", text)
        for keeps_spaces, filters in self._filters.items():
            readable = valid if keeps_spaces else _OTHER_SPACE.sub(" ", valid)
            encoded = readable.encode()
            fitting = [(own.re(i), numbers[i]) for numbers, own in filters for i in own.Match(encoded) or ()]
            offsets = _byte_offsets(readable) if fitting else ()
            for pattern, number in fitting:
                for in_bytes in _matches(pattern, encoded):
                    first, start, end, last = (bisect_left(offsets, offset) for offset in in_bytes)
                    start, end = trim(text, start, end)
                    if start < end and not _is_fragment(text, first, last, self._patterns[number]):
                        yield start, end, number

    def _filters_of(self, numbers: Sequence[int]) -> Iterator[tuple[Sequence[int], Any]]:
        """A filter's memory is fixed, so many patterns need several."""
        if len(numbers) <= _PATTERNS_IN_A_FILTER and (own := self._filter(numbers)):
            yield numbers, own
        elif len(numbers) == 1:
            raise BadPattern(numbers[0], "it is too large")
        else:
            yield from self._filters_of(numbers[: len(numbers) // 2])
            yield from self._filters_of(numbers[len(numbers) // 2 :])

    def _filter(self, numbers: Sequence[int]) -> Any:
        """It is `None` if they do not fit in one."""
        own = self._re2.Filter()
        for number in numbers:
            try:
                own.Add(self._patterns[number], self._options)
            except self._re2.error:
                raise BadPattern(number, self._fault(self._patterns[number])) from None
        with suppress(self._re2.error):
            own.Compile()
            return own
        return None

    def _fault(self, pattern: str) -> str:
        """A filter does not say what is wrong."""
        try:
            self._re2.compile(pattern, self._options)
        except self._re2.error as error:
            return error.args[0].decode(errors="replace")
        return "no cause is given"


def _names_other_space(pattern: str) -> bool:
    escaped = (chr(int(braced or bare, 16)) for braced, bare in _CODE_POINT.findall(pattern))
    return _OTHER_SPACE.search(pattern + "".join(escaped)) is not None


def _byte_offsets(text: str) -> Sequence[int]:
    return range(len(text) + 1) if text.isascii() else [*accumulate(map(len, map(str.encode, text)), initial=0)]


def _matches(pattern: Any, text: bytes) -> Iterator[tuple[int, int, int, int]]:
    """Where each match starts, its entity starts and ends, and the match ends.

    Entities do not overlap, but what a match has around its entity is not used up: it may be part of the next match.
    """
    group = pattern.groupindex.get(ENTITY_GROUP, 0)
    position = done = 0
    while position < len(text) and (match := _search(pattern, text, position)):
        (first, last), (start, end) = match.span(), match.span(group)
        if start == end:
            position = max(last, first + 1)
        elif start < done:
            position = done
        else:
            yield first, start, end, last
            position, done = max(start if first < start else end, last - _REACH), end


def _search(pattern: Any, text: bytes, position: int) -> Any:
    """Given all the rest, RE2 may read to its end for each short match, in the hope of a longer one."""
    length = 2 * _REACH
    while (end := position + length) < len(text):
        if (match := pattern.search(text, position, end)) and match.end() + _REACH <= end:
            return match
        length *= 2
    return pattern.search(text, position)


def _is_fragment(text: str, start: int, end: int, pattern: str) -> bool:
    """Whether a match cuts a number, or cuts a word where RE2, which knows only ASCII, sees the pattern's \\b."""
    if is_inside_number(text, start) or is_inside_number(text, end):
        return True
    if r"\b" not in pattern:
        return False
    start, end = (at if _ASCII_BOUNDARY.match(text, at) else edge for at, edge in ((start, 0), (end, len(text))))
    return not is_whole_words(text, start, end)
