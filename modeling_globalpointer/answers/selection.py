"""The best set of spans that do not cross, that do not overlap at all, or that also leave no word over.

The texts of a block are laid end to end, so that all are served at once.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..text.arrays import begins_run, longest_first, order_by, sums_before, take
from ..text.characters import LETTER, Characters
from ..text.spans import logits_of
from .candidates import SpanTable

DECISIVE = 1e4  # As log-odds, it outweighs all that scores can add up to nearby.

Bounds = tuple[int, int]


def select(spans: SpanTable, thresholds: np.ndarray, overlap: str, texts: Sequence[str]) -> np.ndarray:
    """The rows of the allowed set with the highest sum of score − threshold. `thresholds` has one for each row.

    "nested" keeps or drops all types of one span together, and "flat" keeps only the one with the widest margin.
    "cover" also takes spans below their thresholds, and gives the flat set with the highest sum of `log_odds`.
    """
    if overlap == "cover":
        return _best_flat(spans, log_odds(spans, thresholds, texts))
    rows = np.flatnonzero(spans.score > thresholds)
    if overlap == "all" or len(rows) < 2:
        return rows
    margins = (spans.score - thresholds)[rows]
    return rows[(_best_flat if overlap == "flat" else _best_nested)(take(spans, rows), margins)]


def log_odds(spans: SpanTable, thresholds: np.ndarray, to_cover: Sequence[str] = ()) -> np.ndarray:
    """Of each span, against its threshold. Each letter or digit of `to_cover` that it holds adds a decisive amount."""
    odds = logits_of(spans.score) - logits_of(thresholds)
    if not to_cover:
        return odds
    letters = sums_before(Characters.of(to_cover).are(LETTER))
    return odds + DECISIVE * (letters[spans.end] - letters[spans.start])


def _best_flat(spans: SpanTable, margins: np.ndarray) -> np.ndarray:
    """Weighted interval scheduling. Of equally good spans the longer wins, and of equally good types the first."""
    order = order_by(spans.end, spans.end - spans.start, spans.type.max(initial=0) - spans.type)
    is_new_span = begins_run(spans.end[order]) | begins_run(spans.start[order])
    best_of_span = np.maximum.reduceat(margins[order], np.flatnonzero(is_new_span))
    order = order[margins[order] == best_of_span[is_new_span.cumsum() - 1]]  # Most rows are a span's lesser types.
    margins, is_new_text = margins[order], begins_run(spans.text[order])
    # State i is the best set among the first i spans. Totals start anew in each text, so no other changes its rounding.
    befores = spans.end[order].searchsorted(spans.start[order], "right")
    text_begins = np.maximum.accumulate(np.arange(len(order)) * is_new_text)
    with_span, without = np.where(befores > text_begins, befores, 0), np.where(is_new_text, 0, np.arange(len(order)))

    totals, state = [0.0] * (len(order) + 1), 0
    for before, previous, margin in zip(with_span.tolist(), without.tolist(), margins.tolist(), strict=True):
        state += 1  # noqa: SIM113 (this loop is the engine's hottest)
        total, rival = totals[before] + margin, totals[previous]
        totals[state] = total if total >= rival else rival

    best = np.array(totals)
    is_taken = best[with_span] + margins >= best[without]
    last_taken = np.maximum.accumulate(np.append(0, np.arange(1, len(best)) * is_taken))
    earlier, is_chosen, state = last_taken[befores].tolist(), bytearray(len(order)), int(last_taken[-1])
    while state:
        is_chosen[state - 1], state = True, earlier[state - 1]
    return order[np.frombuffer(is_chosen, bool)]


def _best_nested(spans: SpanTable, margins: np.ndarray) -> np.ndarray:
    """Only the texts in which spans cross have anything to choose."""
    order = order_by(spans.end, spans.end - spans.start)
    spans = take(spans, order)
    is_distinct = begins_run(spans.end) | begins_run(spans.start)
    distinct, owners = take(spans, is_distinct), is_distinct.cumsum() - 1
    margins, is_chosen = np.bincount(owners, margins[order]), np.ones(len(distinct.text), bool)
    for text in np.unique(distinct.text[_are_unbalanced(distinct.start, distinct.end)]).tolist():
        own = slice(*distinct.text.searchsorted([text, text + 1]))
        bounds = list(zip(distinct.start[own].tolist(), distinct.end[own].tolist(), strict=True))
        chosen = set(_nested_sweep(dict(zip(bounds, margins[own].tolist(), strict=True))))
        is_chosen[own] = [each in chosen for each in bounds]
    return order[is_chosen[owners]]


def _are_unbalanced(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Read as brackets, spans that do not cross each close at the depth at which they opened. These come by end."""
    by_start = order_by(starts, longest_first(starts, ends))
    opened_at = by_start.argsort() - ends.searchsorted(starts, "right")
    return opened_at != starts[by_start].searchsorted(ends) - np.arange(1, len(ends) + 1)


class _Choice(NamedTuple):
    """A set of spans and its total margin. Sets are built from others with no copying."""

    margin: float
    bounds: Bounds | None = None
    parts: tuple[Any, ...] = ()


def _nested_sweep(margins: dict[Bounds, float]) -> Iterator[Bounds]:
    """Interval scheduling in which a span is also worth the best that fits inside it. They come by end."""
    by_end = list(margins)
    ends = [end for _, end in by_end]
    worth = {bounds: _Choice(margin, bounds) for bounds, margin in margins.items()}

    def sweep(left: int, right: int) -> _Choice:
        """The best within these characters. On the way, it completes the worth of the spans that start at `left`."""
        stops, choices = [left], [_Choice(0)]  # The best that ends by each stop.
        for bounds in by_end[bisect_right(ends, left) : bisect_right(ends, right)]:
            start, end = bounds
            if start < left:
                continue
            if start == left:
                worth[bounds] = _Choice(margins[bounds] + choices[-1].margin, bounds, (choices[-1],))
            before = choices[bisect_right(stops, start) - 1]
            if (total := before.margin + worth[bounds].margin) >= choices[-1].margin:
                stops.append(end)
                choices.append(_Choice(total, None, (before, worth[bounds])))
        return choices[-1]

    for start, furthest_end in sorted(dict(by_end).items(), reverse=True):
        sweep(start, furthest_end)
    waiting = [sweep(-1, ends[-1])]
    while waiting:
        _, bounds, parts = waiting.pop()
        waiting += parts
        if bounds:
            yield bounds
