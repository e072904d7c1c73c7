"""The covers of a batch of short texts, all chosen in one sweep. They are those that `select` gives text by text."""

from collections.abc import Callable, Sequence

import numpy as np

from ..text.spans import Scored, logit
from ..text.windows import Window
from ..text.words import threshold_logits
from .backend import Found, deal_spans
from .confidence import FAINTEST_RIVAL
from .plan import Plan
from .selection import DECISIVE, best_in_order


class Cover(Scored):
    """A text's spans, which need no further selection unless a rule fires in it."""

    rivals: Scored  # With a calibration: the spans above `FAINTEST_RIVAL`, chosen or not.
    candidates: Callable[[], Scored]  # With rules: all that it was chosen among.


def covers_of(windows: Sequence[Window], found: Found, plan: Plan) -> list[Cover] | None:
    """It is `None` unless all windows are whole texts, with words and no relations, and one cover is all they need."""
    if found.asked_logits is None or found.links or plan.overlap != "cover" or plan.markets or plan.alternatives:
        return None
    if not all(window.is_first and window.is_last for window in windows):
        return None
    floors = threshold_logits(tuple(plan.thresholds.values()))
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
    labels, covers = list(plan.thresholds), [Cover() for _ in windows]
    deal_spans(rows[chosen], logits[chosen], labels, covers)
    if plan.calibration:
        for cover in covers:
            cover.rivals = {}
        near = (logits > logit(FAINTEST_RIVAL)) & np.isfinite(margins)  # A type that is not wanted has no margin.
        deal_spans(rows[near], logits[near], labels, [cover.rivals for cover in covers])
    return covers


def _are_best_types(bounds: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """Most rows are a span's lesser types, which no cover holds. The rows of one span must stand together."""
    is_new_span = np.diff(bounds, axis=0, prepend=-1).any(1)
    return margins == np.maximum.reduceat(margins, np.flatnonzero(is_new_span))[is_new_span.cumsum() - 1]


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
