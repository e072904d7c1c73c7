"""The words that a cover must hold. Each is scored as a span of its own, so that none lacks a span to be covered by."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .spans import Scored, Span, logit, sigmoid
from .tokens import NO_EDGE

# Thai, Lao, Myanmar, Khmer, Chinese and Japanese put no spaces between words, so each token counts as one.
_UNSPACED = re.compile(
    r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff]"
)


class WordScores(NamedTuple):
    bounds: list[tuple[int, int]]  # In characters.
    logits: np.ndarray  # A row for each word, and a column for each type.


def find_words(text: str, starts: Sequence[int], ends: Sequence[int], owned: Sequence[int]) -> list[tuple[int, int]]:
    """The first and the last token of each run of letters and digits that starts among a window's `owned` starts."""
    words: list[tuple[int, int]] = []
    first, start, word_end = None, 0, None
    for token, end in enumerate(ends):
        if starts[token] != NO_EDGE:
            first, start = token, starts[token]
        if first is None or end == NO_EDGE:
            continue
        piece = text[start:end]
        is_word = piece.isalnum() or any(map(str.isalnum, piece))
        is_spaced = piece.isascii() or not _UNSPACED.match(piece)
        if is_word and is_spaced and start == word_end:
            words[-1], word_end = (words[-1][0], token), end
        elif is_word and owned[first] != NO_EDGE:
            words.append((first, token))
            word_end = end if is_spaced else None
    return words


def word_spans(windows: Iterable[WordScores], thresholds: Mapping[str, float], forbidden: Container[Span]) -> Scored:
    """Each word under the best type that it may have, however low that scores."""
    labels, offsets, spans = list(thresholds), threshold_logits(tuple(thresholds.values())), {}
    for bounds, logits in windows:
        rankings, scores = np.argsort(offsets - logits).tolist(), sigmoid(logits)
        for row, (word, ranking) in enumerate(zip(bounds, rankings, strict=True)):
            for kind in ranking:
                if (span := Span(*word, labels[kind])) not in forbidden:
                    if thresholds[span.label] < 1:
                        spans[span] = scores.item(row, kind)
                    break
    return spans


@lru_cache(1024)
def threshold_logits(thresholds: tuple[float, ...]) -> np.ndarray:
    return np.array([logit(threshold) if threshold < 1 else np.inf for threshold in thresholds])
