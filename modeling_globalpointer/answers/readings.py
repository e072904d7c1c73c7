"""A text's best readings. A reading is a set of spans that the overlap allows, and its odds are those of its spans."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from operator import itemgetter
from typing import Any, NamedTuple

from ..text.settings import FLAT_OVERLAPS
from .selection import DECISIVE, Bounds

MAX_ALTERNATIVES = 20


class _Readings(NamedTuple):
    """A set of readings, of which only the best are held. Those are trees of spans, so that nothing is copied."""

    total: float  # The logarithm of the sum of all their odds.
    best: list[tuple[float, Any]]
    size: int  # How many are held at most.

    def either(self, other: "_Readings") -> "_Readings":
        return _Readings(_log_sum(self.total, other.total), self._best_of(self.best + other.best), self.size)

    def both(self, other: "_Readings") -> "_Readings":
        # The pair of the ith and the jth best has i × j pairs that are at least as good.
        pairs = [
            (odds + other_odds, [spans, other_spans])
            for rank, (odds, spans) in enumerate(self.best, 1)
            for other_odds, other_spans in other.best[: self.size // rank]
        ]
        return _Readings(self.total + other.total, self._best_of(pairs), self.size)

    def or_both(self, one: "_Readings", other: "_Readings") -> "_Readings":
        """`self.either(one.both(other))`. Mostly none of the pairs is among the best, and only their total counts."""
        if len(self.best) == self.size and one.best[0][0] + other.best[0][0] <= self.best[-1][0]:
            return _Readings(_log_sum(self.total, one.total + other.total), self.best, self.size)
        return self.either(one.both(other))

    def _best_of(self, readings: list[tuple[float, Any]]) -> list[tuple[float, Any]]:
        return sorted(readings, key=itemgetter(0), reverse=True)[: self.size]


def _log_sum(one: float, other: float) -> float:
    return max(one, other) + math.log1p(math.exp(-abs(one - other)))


def best_readings(
    spans: Sequence[Bounds], log_odds: Sequence[float], overlap: str, count: int
) -> list[tuple[float, list[int]]]:
    """Up to `count` readings as the numbers of their spans, the best first, each after its share of all odds."""
    empty = _Readings(0.0, [(0.0, [])], count)
    typings: dict[Bounds, _Readings] = {}  # The ways to give one or more types to the same characters.
    for number, (bounds, odds) in enumerate(zip(spans, log_odds, strict=True)):
        alone = _Readings(odds, [(odds, number)], count)
        if others := typings.get(bounds):
            alone = others.either(alone if overlap in FLAT_OVERLAPS else alone.both(others.either(empty)))
        typings[bounds] = alone
    if overlap == "all":
        readings = reduce(_Readings.both, map(empty.either, typings.values()), empty)
    else:
        readings = _arranged(typings, empty, overlap == "nested")
    least = readings.best[0][0] - DECISIVE / 2  # A reading below this breaks a rule, or leaves a word over.
    return [(math.exp(odds - readings.total), list(_leaves(tree))) for odds, tree in readings.best if odds > least]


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
                so_far.append(so_far[-1].or_both(before, filled[start, end]))
                stops.append(end)
        return so_far[-1]

    if may_nest:
        for start, furthest_end in sorted(dict(by_end).items(), reverse=True):
            sweep(start, furthest_end)
    return sweep(-1, max(ends, default=0))


def _leaves(tree: Any) -> Iterator[int]:
    waiting = [tree]
    while waiting:
        if isinstance(node := waiting.pop(), int):
            yield node
        else:
            waiting += node
