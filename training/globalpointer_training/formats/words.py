"""From a list of words to a text, and the places that its document keeps of them."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import regex

from modeling_globalpointer.text.pairs import words_of
from modeling_globalpointer.text.words import join_words

from ..core.errors import InputError
from .records import WORD_BOUNDS, BadRecord, Notes, Record

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー\u3000-\u303f\uff01-\uff9f"

_SPACE = regex.compile(r"\s*")

Bounds = list[tuple[int, int]]


def lay_out(words: Sequence[str], raw_text: str | None, notes: Notes, glued: Sequence[bool] = ()) -> tuple[str, Bounds]:
    """Return the text and each word's place in it. `glued` marks the words that no space follows."""
    if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
        raise BadRecord(f"has words that are not a list of strings: {words!r:.60}")
    if raw_text is not None:
        if (bounds := _find(words, raw_text)) is not None:
            return raw_text, bounds
        notes["raw texts do not match their words, which were joined instead"] += 1
    joined = join_words(words, glued)
    return joined.text, list(joined.words)


def word_keys(record: Record) -> dict[str, Any]:
    """What a document says of its words. In CoNLL-U, several tagged words may share one of the text's."""
    if record.words is None:
        return {}
    return {WORD_BOUNDS: [list(bounds) for bounds, _ in groupby(record.words)]}


def check_words(text: str, bounds: Any) -> None:
    try:
        words_of(text, bounds)
    except InputError as error:
        raise BadRecord(str(error).removesuffix(".")) from None


def _find(words: Sequence[str], text: str) -> Bounds | None:
    bounds, end = [], 0
    for word in map(str.strip, words):
        start = _SPACE.match(text, end).end()
        if not text.startswith(word, start):
            return None
        bounds.append((start, end := start + len(word)))
    return bounds
