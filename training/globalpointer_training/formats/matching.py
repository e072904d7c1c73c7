"""Where a value stands in a text: at word edges, exactly or else ignoring case, width and spacing."""

import unicodedata
from collections.abc import Iterator
from functools import cached_property

import regex

from .words import UNSPACED

Bounds = tuple[int, int]

# Korean has spaces, but its particles are joined to the names that they follow.
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[[{UNSPACED}\p{{Hangul}}]--[０-９Ａ-Ｚａ-ｚ]]]"
_INSIDE_WORD = regex.compile(
    rf"(?V1)(?<={_LETTER}){_LETTER}|[\p{{M}}\uff9e\uff9f]|(?<=\d)\.\d|(?<=\d\.)\d|(?<={_LETTER}['’])[sS]\b"
)
_CHARACTER = regex.compile(r"\X")


def is_word_edge(text: str, position: int) -> bool:
    """Whether a word can start or end here. In scripts without spaces, it can between any two characters."""
    return position == 0 or _INSIDE_WORD.match(text, position) is None


def fold(text: str) -> str:
    """A text without its case, width, spacing and style of apostrophe."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().replace("’", "'").split())


class SearchableText:
    """All offsets are those of the original text."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def folded(self) -> tuple[str, dict[int, int], dict[int, int]]:
        """The folded text, and the original's offset for each place in it where a match may start, and may end."""
        pieces, starts, ends, length = [], {}, {}, 0
        for character in _CHARACTER.finditer(self.text):
            if piece := fold(character[0]):
                pieces.append(piece)
                starts[length] = character.start()
                length += len(piece)
                ends[length] = character.end()
        return "".join(pieces), starts, ends

    def find(self, value: str) -> list[Bounds]:
        """The value's exact occurrences or, if there are none, its folded ones. They do not overlap."""
        return self._at_word_edges(_occurrences(self.text, value.strip())) or self._at_word_edges(self._loosely(value))

    def _loosely(self, value: str) -> Iterator[Bounds]:
        if fold(value) in self._quickly_folded:
            text, starts, ends = self.folded
            yield from ((starts[i], ends[j]) for i, j in _occurrences(text, fold(value)) if i in starts and j in ends)

    @cached_property
    def _quickly_folded(self) -> str:
        return fold(self.text)

    def _at_word_edges(self, places: Iterator[Bounds]) -> list[Bounds]:
        found: list[Bounds] = []
        for start, end in places:
            if (not found or start >= found[-1][1]) and is_word_edge(self.text, start) and is_word_edge(self.text, end):
                found.append((start, end))
        return found


def _occurrences(text: str, value: str) -> Iterator[Bounds]:
    start = -1
    while value and (start := text.find(value, start + 1)) >= 0:
        yield start, start + len(value)
