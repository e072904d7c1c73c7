"""A text's best readings. A reading is a set of spans that the overlap allows, and its odds are those of its spans."""

import heapq
import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from functools import reduce
from operator import itemgetter
from typing import Any, NamedTuple

from ..text.settings import FLAT_OVERLAPS
from ..text.spans import Span
from .selection import Bounds

MAX_ALTERNATIVES = 20


class _Readings(NamedTuple):
    """A set of readings, of which only the best are held. Those are trees of spans, so that nothing is copied."""

    total: float  # The logarithm of the sum of all their odds.
    best: list[tuple[float, Any]]
    size: int  # How many are held at most.

    def either(self, other: "_Readings") -> "_Readings":
        total = max(self.total, other.total) + math.log1p(math.exp(-abs(self.total - other.total)))
        return _Readings(total, heapq.nlargest(self.size, self.best + other.best, itemgetter(0)), self.size)

    def both(self, other: "_Readings") -> "_Readings":
        # The pair of the ith and the jth best has i × j pairs that are at least as good.
        pairs = [
            (odds + other_odds, [spans, other_spans])
            for rank, (odds, spans) in enumerate(self.best, 1)
            for other_odds, other_spans in other.best[: self.size // rank]
        ]
        return _Readings(self.total + other.total, heapq.nlargest(self.size, pairs, itemgetter(0)), self.size)


def best_readings(log_odds: Mapping[Span, float], overlap: str, count: int) -> list[tuple[float, list[Span]]]:
    """Up to `count` readings, the best first, each after its share of the odds of all readings."""
    empty = _Readings(0.0, [(0.0, [])], count)
    typings: dict[Bounds, _Readings] = {}  # The ways to give one or more types to the same characters.
    for span, odds in log_odds.items():
        alone = _Readings(odds, [(odds, span)], count)
        if others := typings.get(span[:2]):
            alone = others.either(alone if overlap in FLAT_OVERLAPS else alone.both(others.either(empty)))
        typings[span[:2]] = alone
    if overlap == "all":
        readings = reduce(_Readings.both, map(empty.either, typings.values()), empty)
    else:
        readings = _arranged(typings, empty, overlap == "nested")
    shares = ((math.exp(odds - readings.total), spans) for odds, spans in readings.best)
    return [(share, list(_leaves(spans))) for share, spans in shares if share]


def _arranged(typings: Mapping[Bounds, _Readings], empty: _Readings, may_nest: bool) -> _Readings:
    """The sweep of `selection`, which here keeps the rivals that it discards there. It meets each reading once."""
    by_end = sorted(typings, key=lambda bounds: (bounds[1], -bounds[0]))
    ends, filled = [end for _, end in by_end], dict(typings)

    def sweep(left: int, right: int) -> _Readings:
        stops, so_far = [left], [empty]
        for start, end in by_end[bisect_right(ends, left) : bisect_right(ends, right)]:
            if start == left:
                filled[start, end] = typings[start, end].both(so_far[-1])
            if start >= left:
                before = so_far[bisect_right(stops, start) - 1]
                so_far.append(so_far[-1].either(before.both(filled[start, end])))
                stops.append(end)
        return so_far[-1]

    if may_nest:
        for start, furthest_end in sorted(dict(by_end).items(), reverse=True):
            sweep(start, furthest_end)
    return sweep(-1, max(ends, default=0))


def _leaves(tree: Any) -> Iterator[Span]:
    waiting = [tree]
    while waiting:
        if isinstance(node := waiting.pop(), Span):
            yield node
        else:
            waiting += node
