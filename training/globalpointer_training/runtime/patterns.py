"""Finds many regular expressions in a text at once. RE2 runs them, so none can take exponential time."""

import re
from collections.abc import Iterator
from typing import Any

from modeling_globalpointer.spans import trim

from ..core.errors import import_extra

ENTITY_GROUP = "entity"  # RE2 cannot look around, so a pattern may name the part of its match that counts.

_SURROGATE = re.compile("[\ud800-\udfff]")


class PatternFinder:
    """One pass finds the literal parts of all patterns, and only the patterns whose parts are there are run."""

    def __init__(self) -> None:
        self._re2: Any = import_extra("re2", "rules")
        self._filter, self._options = self._re2.Filter(), self._re2.Options()
        self._options.log_errors = False

    def add(self, pattern: str) -> None:
        """Patterns are numbered from 0, in this order. A bad one raises a `ValueError` with the cause."""
        try:
            self._re2.compile(pattern, self._options)  # The filter would not say what is wrong.
        except self._re2.error as error:
            raise ValueError(error.args[0].decode(errors="replace")) from None
        self._filter.Add(pattern, self._options)

    def finish(self) -> None:
        self._filter.Compile()

    def find_all(self, text: str) -> Iterator[tuple[int, int, int]]:
        """The start, the end and the pattern's number of each match that is not blank."""
        readable = text if text.isascii() else _SURROGATE.sub(" ", text)
        for number in self._filter.Match(readable) or ():
            pattern = self._filter.re(number)
            group = pattern.groupindex.get(ENTITY_GROUP, 0)
            for match in pattern.finditer(readable):
                start, end = trim(text, *match.span(group))
                if start < end:
                    yield start, end, number
