"""What a user's rules say about one text, and how that changes its spans before any are selected."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from ..text.pairs import Pair
from ..text.spans import Scored, Span

FORCED_SCORE = 1.0


class Ruling(NamedTuple):
    forced: Mapping[Span, str]  # Each with its rule's name. Of two that conflict, the earlier holds.
    forbidden: Collection[Span]


Rules = Callable[[Pair], Ruling | None]


def overruled(spans: Scored, ruling: Ruling, thresholds: Mapping[str, float], overlap: str) -> Scored:
    """With the forced spans, and without any that is forbidden or that conflicts with one. So selection keeps those."""
    holders: dict[int, list[Span]] = defaultdict(list)  # The forced spans that hold each character.

    def is_free(span: Span) -> bool:
        # A span that crosses another has one of its own edges in it.
        characters = (span.start, span.end - 1) if overlap in ("all", "nested") else range(span.start, span.end)
        return not any(_conflict(span, other, overlap) for at in characters for other in holders.get(at, ()))

    forced = {}
    for span in ruling.forced:
        if thresholds[span.label] < 1 and is_free(span):
            forced[span] = FORCED_SCORE
            for at in range(span.start, span.end):
                holders[at].append(span)
    return {span: score for span, score in spans.items() if span not in ruling.forbidden and is_free(span)} | forced


def _conflict(one: Span, other: Span, overlap: str) -> bool:
    """Of two that share a character. A rule that gives a span its type also denies it any other."""
    if overlap == "nested" and (one.start - other.start) * (one.end - other.end) > 0:
        return True
    return overlap not in ("all", "nested") or one[:2] == other[:2]
