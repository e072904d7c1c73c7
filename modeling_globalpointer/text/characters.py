"""Texts laid end to end, so that one array operation serves the characters of all."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .arrays import sums_before
from .spans import is_blank

VISIBLE, BASE, LETTER, UNSPACED, _KNOWN = 1, 2, 4, 8, 16  # A base is no part of the character before it.

# The vowels and final consonants of decomposed Hangul, and the voicing marks of half-width kana.
_COMPOSING_LETTER = re.compile(r"[\u1160-\u11ff\ud7b0-\ud7ff\uff9e\uff9f]")
# Thai, Lao, Myanmar, Khmer, Chinese and Japanese put no spaces between words.
_UNSPACED_LETTER = re.compile(
    r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff]"
)
_KINDS = np.zeros(0x110000, np.uint8)  # Of each code point. Filling in all at once would take a second.


class Characters(NamedTuple):
    kinds: np.ndarray
    origins: np.ndarray

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Characters":
        codes = np.frombuffer(" ".join([*texts, ""]).encode("utf-32-le", "surrogatepass"), np.uint32)
        if not (kinds := _KINDS.take(codes)).all():
            new = np.unique(codes[kinds == 0])
            _KINDS[new] = [_kind_of(chr(code)) for code in new.tolist()]
            kinds = _KINDS.take(codes)
        return cls(kinds, origins_of(texts))

    def are(self, kind: int) -> np.ndarray:
        return (self.kinds & kind).astype(bool)


def origins_of(texts: Sequence[str]) -> np.ndarray:
    """Where each text begins, and last their whole length. A space follows each, so that no two touch."""
    return sums_before(np.fromiter(map(len, texts), np.int64, len(texts)) + 1)


def _kind_of(character: str) -> int:
    is_mark = unicodedata.category(character)[0] == "M" or _COMPOSING_LETTER.match(character)
    kind = _KNOWN | VISIBLE * (not is_blank(character)) | BASE * (not is_mark) | LETTER * character.isalnum()
    return kind | UNSPACED * bool(_UNSPACED_LETTER.match(character))
