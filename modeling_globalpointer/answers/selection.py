"""The best set of spans that do not cross, that do not overlap at all, or that also leave no word over."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

from ..text.spans import Scored, Span, logit

DECISIVE = 1e4  # As log-odds, it outweighs all that scores can add up to nearby.

Bounds = tuple[int, int]
Key = TypeVar("Key")


class _Choice(NamedTuple):
    """A set of spans and its total margin. Sets are built from others with no copying."""

    margin: float
    bounds: Bounds | None = None
    parts: tuple[Any, ...] = ()


def select(spans: Scored, thresholds: Mapping[str, float], overlap: str, text: str = "") -> Scored:
    """Of the spans above their type's threshold, the allowed set with the highest sum of score − threshold.

    "nested" keeps or drops all types of one span together, and "flat" keeps only the one with the widest margin.
    "cover" takes spans of any score, and gives the flat set with the highest sum of `log_odds` in `text`.
    """
    if overlap == "cover":
        return {span: spans[span] for span in _best_flat(log_odds(spans, thresholds, text))}
    if overlap == "all" or len(spans) < 2:
        return spans
    margins = {span: score - thresholds[span.label] for span, score in spans.items()}
    return {span: spans[span] for span in (_best_flat if overlap == "flat" else _best_nested)(margins)}


def chosen_among(candidates: Scored, thresholds: Mapping[str, float], overlap: str, text: str) -> Scored:
    """The same from spans of any score."""
    if overlap != "cover":
        candidates = {span: score for span, score in candidates.items() if score > thresholds[span.label]}
    return select(candidates, thresholds, overlap, text)


def log_odds(spans: Scored, thresholds: Mapping[str, float], to_cover: str = "") -> dict[Span, float]:
    """Of each span, against its threshold. Each letter or digit of `to_cover` that it holds adds a decisive amount."""
    letters = list(accumulate(map(str.isalnum, to_cover), initial=0))
    floors = {label: logit(thresholds[label]) for label in {span.label for span in spans}}
    if not to_cover:
        return {span: logit(score) - floors[span.label] for span, score in spans.items()}
    return {
        span: logit(score) - floors[span.label] + DECISIVE * (letters[span.end] - letters[span.start])
        for span, score in spans.items()
    }


def _best_flat(margins: dict[Span, float]) -> list[Span]:
    """Of equally good types for one span, the first wins."""
    ordered = sorted(reversed(margins), key=lambda span: (span.end, -span.start))  # noqa: C414 (it settles ties)
    return best_in_order([(span, span.start, span.end, margins[span]) for span in ordered])


def best_in_order(candidates: Iterable[tuple[Key, int, int, float]]) -> list[Key]:
    """Weighted interval scheduling, on rows of (key, start, end, margin) in order of end. Of equals, the last wins."""
    stops, totals = [-1], [0.0]
    chains: list[Any] = [None]  # For each stop, the best set's last key and the chain before it.
    for key, start, end, margin in candidates:
        before = bisect_right(stops, start) - 1
        if (total := totals[before] + margin) >= totals[-1]:
            stops.append(end)
            totals.append(total)
            chains.append((key, chains[before]))
    chosen, chain = [], chains[-1]
    while chain:
        key, chain = chain
        chosen.append(key)
    return chosen


def _best_nested(span_margins: dict[Span, float]) -> list[Span]:
    """The same, where a span is also worth the best that fits inside it."""
    groups: dict[Bounds, list[Span]] = defaultdict(list)
    for span in span_margins:
        groups[span[:2]].append(span)
    margins = {bounds: sum(span_margins[span] for span in group) for bounds, group in groups.items()}
    by_end = sorted(margins, key=lambda bounds: (bounds[1], -bounds[0]))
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
    return [span for bounds in _members(sweep(-1, ends[-1])) for span in groups[bounds]]


def _members(choice: _Choice) -> Iterator[Bounds]:
    waiting = [choice]
    while waiting:
        _, bounds, parts = waiting.pop()
        waiting += parts
        if bounds:
            yield bounds
