"""When two spellings are the same name, and where a name stands in a text. Terms, values and ids all match by this."""

import html
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from html.entities import html5

import regex

from .word_edges import APOSTROPHE, TATWEEL, is_whole_words

Bounds = tuple[int, int]

_CHARACTER = regex.compile(r"\X")
_ESCAPE = regex.compile(r"&(?:amp;)*(?:#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|(?P<name>\w{2,32};))")

# Compatibility forms would otherwise run into their neighbours: "Acme™" into "acmetm", and "1½" into "11/2".
_STANDS_APART = regex.compile(r"[\p{So}\p{Extended_Pictographic}\p{Dt=Circle}\p{Dt=Fraction}]|.\ufe0f?\p{Me}")
_APOSTROPHE = regex.compile(APOSTROPHE)
_QUOTATION_MARK = regex.compile(r"[\p{Pi}\p{Pf}„\N{DOUBLE PRIME}]")
_HYPHEN = regex.compile(r"\p{Dash}")
_DIGIT = regex.compile(r"\d")
_UNWRITTEN = regex.compile(
    rf"(?V1)[\p{{Default_Ignorable_Code_Point}}\p{{Cf}}{TATWEEL}]"
    r"|[\p{Mn}&&[\p{Script_Extensions=Arabic}\p{Script=Hebrew}]]"  # Vowel marks, which writers may leave out.
    r"|(?<=i)\N{COMBINING DOT ABOVE}"  # What is left of İ in lower case.
)
_PLAIN = str.maketrans("ı\N{FRACTION SLASH}\N{DIVISION SLASH}", "i//")
_FORMS_OF_I = regex.compile("I\N{COMBINING DOT ABOVE}|[iıIİ]")


def spelling(text: str) -> str:
    """A text without its case, widths, invisible marks, HTML escapes and styles of punctuation. Its spaces stay."""
    if _is_plain(text):
        return text.lower().replace("`", "'")
    return "".join(map(_spell, _characters(text)))


def fold(text: str) -> str:
    """A text's spelling without its spaces."""
    return "".join(spelling(text).split())


def confuses_i(name: str, other: str) -> bool:
    """Whether one of two names that fold alike has the Turkish ı where the other has i. A capital I may be either."""
    if "ı" not in name and "ı" not in other:
        return False
    pairs = zip(_FORMS_OF_I.findall(name), _FORMS_OF_I.findall(other), strict=False)
    return any(pair.count("ı") == 1 and "I" not in pair for pair in pairs)


def _is_plain(text: str) -> bool:
    """Whether each character is spelt by itself, as one character."""
    return text.isascii() and not ("&" in text and ";" in text)


def _characters(text: str) -> list[str]:
    """What a reader sees as one character each: a letter with its accents, or an escape such as `&amp;`."""
    characters, done = [], 0
    for escape in _ESCAPE.finditer(text) if "&" in text else ():
        if escape["name"] is None or escape["name"] in html5:
            characters += [*_CHARACTER.findall(text[done : escape.start()]), escape[0]]
            done = escape.end()
    return characters + _CHARACTER.findall(text[done:])


@lru_cache(2**15)
def _spell(character: str) -> str:
    if _ESCAPE.fullmatch(character):
        character = html.unescape(regex.sub("^&(amp;)+(?=.)", "&", character))  # Some exports escape twice.
    if _STANDS_APART.match(character):
        character = f" {character} "
    character = _QUOTATION_MARK.sub('"', _APOSTROPHE.sub("'", character))
    character = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
    character = _HYPHEN.sub("-", _UNWRITTEN.sub("", character.translate(_PLAIN)))
    character = _DIGIT.sub(lambda digit: str(unicodedata.decimal(digit[0], digit[0])), character)
    return unicodedata.normalize("NFC", character)


class SearchableText:
    """All offsets that it gives are those of the original text."""

    def __init__(self, text: str) -> None:
        self.text = text

    def find(self, value: str) -> list[Bounds]:
        """The value's exact occurrences at word edges or, if there are none, its folded ones. They do not overlap."""
        if not (folded := fold(value)):
            return []
        exact = (place for place in _occurrences(self.text, value.strip()) if is_whole_words(self.text, *place))
        return _apart(exact) or _apart(self._loosely(value, folded))

    def locate(self, start: int, end: int) -> Bounds | None:
        """Where a part of the folded text stands in the original, if it is whole words there."""
        starts, ends = self._offsets
        place = starts[start], ends[end - 1]
        return place if min(place) >= 0 and is_whole_words(self.text, *place) else None

    def _loosely(self, value: str, folded: str) -> Iterator[Bounds]:
        for occurrence in _occurrences(self._folded, folded):
            if (place := self.locate(*occurrence)) and not confuses_i(value, self.text[slice(*place)]):
                yield place

    @cached_property
    def _folded(self) -> str:
        return fold(self.text)

    @cached_property
    def _offsets(self) -> tuple[list[int], list[int]]:
        """For each folded letter, the start and the end of its character. Inside a character they are -1."""
        if _is_plain(self.text):
            starts = [start for start, character in enumerate(self.text) if not character.isspace()]
            return starts, [start + 1 for start in starts]
        starts, ends, start = [], [], 0
        for character in _characters(self.text):
            if folded := "".join(_spell(character).split()):
                inside = [-1] * (len(folded) - 1)
                starts += [start, *inside]
                ends += [*inside, start + len(character)]
            start += len(character)
        return starts, ends


def _occurrences(text: str, value: str) -> Iterator[Bounds]:
    start = -1
    while (start := text.find(value, start + 1)) >= 0:
        yield start, start + len(value)


def _apart(places: Iterable[Bounds]) -> list[Bounds]:
    found: list[Bounds] = []
    for start, end in places:
        if not found or start >= found[-1][1]:
            found.append((start, end))
    return found
