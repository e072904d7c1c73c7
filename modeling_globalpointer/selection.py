"""The best set of spans that do not cross, that do not overlap at all, or that also leave no word over."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any, NamedTuple

from .spans import Scored, Span, logit

OVERLAPS = ("all", "nested", "flat", "cover")  # Each is stricter than the one before.
OVERLAP_HELP = "nested: no entities cross; flat: none overlap; cover: nor is any word left over"
FLAT_OVERLAPS = ("flat", "cover")
DECISIVE = 1e4  # As log-odds, it outweighs all that scores can add up to nearby.

Bounds = tuple[int, int]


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
        margin = log_odds(spans, thresholds, text).__getitem__
    elif overlap == "all" or len(spans) < 2:
        return spans
    else:
        margin = {span: score - thresholds[span.label] for span, score in spans.items()}.__getitem__

    groups: dict[Bounds, list[Span]] = defaultdict(list)
    for span in spans:
        groups[span[:2]].append(span)
    if overlap in FLAT_OVERLAPS:
        groups = {bounds: [max(group, key=margin)] for bounds, group in groups.items()}
    margins = {bounds: sum(map(margin, group)) for bounds, group in groups.items()}
    return {span: spans[span] for bounds in _members(_best(margins, overlap == "nested")) for span in groups[bounds]}


def chosen_among(candidates: Scored, thresholds: Mapping[str, float], overlap: str, text: str) -> Scored:
    """The same from spans of any score."""
    if overlap != "cover":
        candidates = {span: score for span, score in candidates.items() if score > thresholds[span.label]}
    return select(candidates, thresholds, overlap, text)


def log_odds(spans: Scored, thresholds: Mapping[str, float], to_cover: str = "") -> dict[Span, float]:
    """Of each span, against its threshold. Each letter or digit of `to_cover` that it holds adds a decisive amount."""
    letters = list(accumulate(map(str.isalnum, to_cover), initial=0))
    odds = {span: logit(score) - logit(thresholds[span.label]) for span, score in spans.items()}
    if not to_cover:
        return odds
    return {span: value + DECISIVE * (letters[span.end] - letters[span.start]) for span, value in odds.items()}


def _best(margins: dict[Bounds, float], may_nest: bool) -> _Choice:
    """Weighted interval scheduling, in which a span that may hold others is worth the best that fits inside it too."""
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

    if may_nest:
        for start, furthest_end in sorted(dict(by_end).items(), reverse=True):
            sweep(start, furthest_end)
    return sweep(-1, max(ends, default=0))


def _members(choice: _Choice) -> Iterator[Bounds]:
    waiting = [choice]
    while waiting:
        _, bounds, parts = waiting.pop()
        waiting += parts
        if bounds:
            yield bounds
