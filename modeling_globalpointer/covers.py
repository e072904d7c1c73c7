"""The covers of a batch of short texts, all chosen in one sweep. They are those that `select` gives text by text."""

from collections.abc import Mapping, Sequence

import numpy as np

from .backend import Found
from .selection import DECISIVE, best_in_order
from .spans import Scored, Span, sigmoid
from .windows import Window
from .words import threshold_logits


class Cover(Scored):
    """A text's spans, which need no further selection."""


def covers_of(windows: Sequence[Window], found: Found, thresholds: Mapping[str, float]) -> list[Scored] | None:
    """It is `None` unless each window is a whole text, and there are words and no relations."""
    if found.asked_logits is None or found.links or not all(window.is_first and window.is_last for window in windows):
        return None
    floors = threshold_logits(tuple(thresholds.values()))
    words, word_logits = _word_rows(windows, found.asked_logits, floors)
    rows, logits = np.concatenate([words, found.spans]), np.concatenate([word_logits, found.logits])
    bounds = rows[:, 2:] + rows[:, :1] * (rows[:, 3].max() + 1)  # The texts are laid end to end.

    word_edges = bounds[: len(words)]
    letters_before = np.diff(word_edges, prepend=word_edges[:, :1]).cumsum()
    letters = np.interp(bounds, word_edges.ravel(), letters_before)
    margins = logits - floors[rows[:, 1]] + DECISIVE * (letters[:, 1] - letters[:, 0])

    order = np.lexsort((-rows[:, 1], -bounds[:, 0], bounds[:, 1]))
    order = order[_are_best_types(bounds[order], margins[order])]
    starts, ends = bounds[order].T.tolist()
    chosen = order[best_in_order(zip(range(len(order)), starts, ends, margins[order].tolist(), strict=True))]
    labels, covers = list(thresholds), list[Scored](Cover() for _ in windows)
    for (number, kind, start, end), score in zip(rows[chosen].tolist(), sigmoid(logits[chosen]).tolist(), strict=True):
        covers[number][Span(start, end, labels[kind])] = score
    return covers


def _are_best_types(bounds: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """Most rows are a span's lesser types, which no cover holds. The rows of one span must stand together."""
    is_new_span = np.diff(bounds, axis=0, prepend=-1).any(1)
    return margins == np.maximum.reduceat(margins, is_new_span.nonzero()[0])[is_new_span.cumsum() - 1]


def _word_rows(windows: Sequence[Window], logits: np.ndarray, floors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each word under its best type, as the rows and the logits of `Found`."""
    rows = np.array(
        [
            (number, place, window.starts[first], window.ends[last])
            for number, window in enumerate(windows)
            for place, (first, last) in enumerate(window.words or ())
        ]
    )
    by_type = logits[rows[:, 0], rows[:, 1]]
    rows[:, 1] = (by_type - floors).argmax(1)
    return rows, by_type[np.arange(len(rows)), rows[:, 1]]
