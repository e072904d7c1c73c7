"""Finds many regular expressions in a text at once. RE2 runs them, so none can take exponential time."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from modeling_globalpointer.text.spans import trim

from ...core.errors import import_extra

ENTITY_GROUP = "entity"  # RE2 cannot look around, so a pattern may name the part of its match that counts.

_PATTERNS_IN_A_FILTER = 4000
_SURROGATE = re.compile("[\ud800-\udfff]")


class BadPattern(ValueError):
    """Its arguments are the pattern's number and the cause."""


class PatternFinder:
    """One pass finds the literal parts of many patterns, and only the patterns whose parts are there are run."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._re2: Any = import_extra("re2", "rules")
        self._patterns, self._options = patterns, self._re2.Options()
        self._options.log_errors = False
        self._filters = list(self._filters_of(range(len(patterns))))

    def find_all(self, text: str) -> Iterator[tuple[int, int, int]]:
        """The start, the end and the pattern's number of each match that is not blank."""
        readable = text if text.isascii() else _SURROGATE.sub(" ", text)
        encoded = readable.encode()
        for numbers, own in self._filters:
            for index in own.Match(encoded) or ():
                pattern = own.re(index)
                group = pattern.groupindex.get(ENTITY_GROUP, 0)
                for match in pattern.finditer(readable):
                    start, end = trim(text, *match.span(group))
                    if start < end:
                        yield start, end, numbers[index]

    def _filters_of(self, numbers: range) -> Iterator[tuple[range, Any]]:
        """A filter's memory is fixed, so many patterns need several."""
        if len(numbers) <= _PATTERNS_IN_A_FILTER and (own := self._filter(numbers)):
            yield numbers, own
        elif len(numbers) == 1:
            raise BadPattern(numbers[0], "it is too large")
        else:
            yield from self._filters_of(numbers[: len(numbers) // 2])
            yield from self._filters_of(numbers[len(numbers) // 2 :])

    def _filter(self, numbers: range) -> Any:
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
