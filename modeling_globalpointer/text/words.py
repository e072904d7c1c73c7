"""Words: those that a user gives, which no entity may cut, and those that a cover must hold."""

import re
from collections.abc import Sequence
from itertools import chain

import numpy as np

from .arrays import sums_before
from .characters import LETTER, UNSPACED, Characters, origins_of
from .pairs import Pair
from .tokens import NO_EDGE, Tokens

BEGINS_WORD, CONTINUES_WORD = 1, 2

# Thai, Lao, Myanmar, Khmer, Chinese and Japanese, with their own punctuation and their full-width forms.
_GLUED = (
    r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u2fdf\u3000-\u30ff\u31f0-\u31ff\u3400-\u9fff\uf900-\ufaff"
    r"\uff01-\uff9f\U00020000-\U0003ffff"
)
_GLUED_CHARACTER = re.compile(f"[{_GLUED}]")
_GLUED_OR_HANGUL = re.compile(rf"[{_GLUED}\u1100-\u11ff\u3130-\u318f\uac00-\ud7ff]")


def join_words(words: Sequence[str], glued: Sequence[bool] = ()) -> Pair:
    """A text, with each word's place in it. `glued` marks the words that no space follows."""
    pieces, bounds, length = [], [], 0
    for index, (word, spaced) in enumerate(zip(words, _spaces_before(words), strict=True)):
        space = " " * (spaced and not (glued and glued[index - 1]))
        pieces += [space, word]
        bounds.append((length + len(space), length := length + len(space) + len(word)))
    return Pair("".join(pieces), words=tuple(bounds))


def is_spelt_out(words: Sequence[str]) -> bool:
    """Whether the words are the single characters of a Chinese, Japanese or Korean text, or letters and spaces."""
    return all(len(word) <= 1 for word in words) and (" " in words or any(map(_GLUED_OR_HANGUL.match, words)))


def _spaces_before(words: Sequence[str]) -> list[bool]:
    if not words or is_spelt_out(words):
        return [False] * len(words)
    unspaced = [bool(_GLUED_CHARACTER.search(word)) for word in words]
    # A Latin word in a Japanese sentence takes no spaces, but a Japanese word in an English one keeps them.
    join = any if 2 * sum(unspaced) >= len(words) else all
    return [False] + [
        not (join(unspaced[index - 1 : index + 1]) or words[index - 1].isspace() or words[index].isspace())
        for index in range(1, len(words))
    ]


def within_given_words(tokens: Tokens, pairs: Sequence[Pair]) -> Tokens:
    """Without the edges that lie inside a word that the user gave."""
    origins = origins_of([pair.text for pair in pairs])
    bounds = np.array(list(chain.from_iterable(pair.words for pair in pairs)))
    bounds += origins[:-1].repeat([len(pair.words) for pair in pairs])[:, None]
    firsts, lasts, starts, ends = _pieces(tokens, origins)
    word = bounds[:, 0].searchsorted(ends[:-1]) - 1  # The last that begins before each piece ends.
    is_inside = (word >= 0) & (starts[1:] < bounds[word, 1])
    tokens = tokens._replace(start=tokens.start.copy(), end=tokens.end.copy())
    tokens.end[lasts[:-1][is_inside]] = tokens.start[firsts[1:][is_inside]] = NO_EDGE
    return tokens


def word_roles(tokens: Tokens, texts: Sequence[str]) -> np.ndarray:
    """Whether each token begins or continues a run of letters and digits. Without spaces, each token is a word."""
    characters = Characters.of(texts)
    firsts, _, starts, ends = _pieces(tokens, characters.origins)
    letters = sums_before(characters.are(LETTER))
    is_word = letters[ends] > letters[starts]
    is_spaced = is_word & ~characters.are(UNSPACED)[starts]
    roles = np.zeros(len(tokens.id), np.int32)
    roles[firsts[is_word]] = BEGINS_WORD
    roles[firsts[1:][is_spaced[:-1] & is_spaced[1:] & (ends[:-1] == starts[1:])]] = CONTINUES_WORD
    return roles


def word_spans(roles: np.ndarray, starts: np.ndarray, ends: np.ndarray, owned_tokens: np.ndarray) -> np.ndarray | None:
    """From a batch's B×n tokens, the first and the last token of each word that a window owns: B×m×2, padded with −1.

    A word that crosses a window's edge counts as far as it lies in that window.
    """
    firsts = np.maximum.accumulate(np.where(starts == NO_EDGE, 0, np.arange(starts.shape[1])), axis=1)
    window, last = (ends != NO_EDGE).nonzero()
    first = firsts[window, last]
    is_kept = (roles[window, first] > 0) & (first >= owned_tokens[window, 0])
    window, first, last = window[is_kept], first[is_kept], last[is_kept]
    begins = roles[window, first] == BEGINS_WORD
    begins[:1], begins[1:] = True, begins[1:] | (window[1:] != window[:-1])
    window, first, last = window[begins], first[begins], last[np.roll(begins, -1)]

    is_owned = first < owned_tokens[window, 1]
    if not is_owned.any():
        return None
    counts = np.bincount(window[is_owned], minlength=len(roles))
    spans = np.full((len(roles), counts.max(), 2), NO_EDGE)
    spans[np.arange(counts.max()) < counts[:, None]] = np.column_stack([first, last])[is_owned]
    return spans


def _pieces(tokens: Tokens, origins: np.ndarray) -> tuple[np.ndarray, ...]:
    """The first and last token of each smallest span, and its start and end in the texts laid end to end."""
    firsts, lasts = np.flatnonzero(tokens.start != NO_EDGE), np.flatnonzero(tokens.end != NO_EDGE)
    offsets = origins[tokens.text[firsts]]
    return firsts, lasts, tokens.start[firsts] + offsets, tokens.end[lasts] + offsets
