"""What a user's rules say about texts, and how that changes their spans before any are selected."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ..text.arrays import are_among, joined, ranges, take
from ..text.characters import BASE, LETTER, Characters
from ..text.pairs import Pair
from ..text.settings import FLAT_OVERLAPS
from ..text.spans import Span, trim
from .candidates import SpanTable

FORCED_SCORE = 1.0


class Ruling(NamedTuple):
    forced: Mapping[Span, str]  # Each with its rule's name. Of two that conflict, the earlier holds.
    forbidden: Collection[Span]  # Under its type, each also rules out any span that would cut one of its words.


class Rules(Protocol):
    @property
    def added_types(self) -> Sequence[str]:
        """Those that rules may force though the model lacks them."""

    @property
    def markets(self) -> Collection[str]:
        """Those that have rules of their own."""

    def __call__(self, pair: Pair) -> Ruling | None: ...


class Rulings:
    """Those of a block, whose texts are laid end to end.

    Args:
        thresholds: Each text's. A type whose threshold is 1 is not wanted there, and so is not forced.
    """

    def __init__(
        self, rules: Rules, pairs: Sequence[Pair], thresholds: Sequence[Mapping[str, float]], overlap: str
    ) -> None:
        forced: list[dict[Span, str]] = [{}] * len(pairs)
        forbidden: list[dict[Span, float]] = [{}] * len(pairs)
        for text, ruling in enumerate(map(rules, pairs)):
            if ruling:
                wanted = [span for span in ruling.forced if thresholds[text][span.label] < 1]
                kept = _without_conflicts(_on_given_words(wanted, pairs[text]), overlap)
                forced[text] = {span: ruling.forced[span] for span in kept}
                forbidden[text] = dict.fromkeys(ruling.forbidden, 0.0)
        labels, characters = list(thresholds[0]) if pairs else [], Characters.of([pair.text for pair in pairs])
        self.names = [name for own in forced for name in own.values()]
        self._forced = SpanTable.of([dict.fromkeys(own, FORCED_SCORE) for own in forced], labels)
        self._forced = self._forced.moved(characters.origins)
        self._forbidden = SpanTable.of(forbidden, labels).moved(characters.origins)
        self._characters, self._overlap, self._type_count = characters, overlap, len(labels)

    def overruled(self, spans: SpanTable) -> SpanTable:
        """The forced spans, in the order of `names`, and then the others that are allowed and conflict with none."""
        is_out = self.forbid(spans.start, spans.end, spans.type)
        if self.names:
            is_out |= (self._overlap_forced if self._overlap in FLAT_OVERLAPS else self._contradict_forced)(spans)
        return joined([self._forced, take(spans, ~is_out)])

    def forbid(self, starts: np.ndarray, ends: np.ndarray, types: np.ndarray) -> np.ndarray:
        """Whether each span is forbidden. The three arrays broadcast."""
        _, own_types, own_starts, own_ends, _ = self._forbidden
        starts, ends, types = np.broadcast_arrays(starts, ends, types)
        if not len(own_types):
            return np.zeros(starts.shape, bool)
        in_word = self._characters.are(LETTER) | ~self._characters.are(BASE)
        inner, inner_types = (
            ranges(own_starts + 1, own_ends - own_starts - 1),
            own_types.repeat(own_ends - own_starts - 1),
        )
        cuts = (inner * self._type_count + inner_types)[in_word[inner - 1] & in_word[inner]]
        is_named = are_among((starts, ends - starts, types), (own_starts, own_ends - own_starts, own_types))
        return (
            is_named | np.isin(starts * self._type_count + types, cuts) | np.isin(ends * self._type_count + types, cuts)
        )

    def _overlap_forced(self, spans: SpanTable) -> np.ndarray:
        starts, ends = np.sort(self._forced.start), np.sort(self._forced.end)
        return starts.searchsorted(spans.end) > ends.searchsorted(spans.start, "right")

    def _contradict_forced(self, spans: SpanTable) -> np.ndarray:
        """A rule that gives a span its type also denies it any other. Under "nested", no span may cross it either."""
        _, _, starts, ends, _ = self._forced
        is_same = are_among((spans.start, spans.end - spans.start), (starts, ends - starts))
        if self._overlap != "nested":
            return is_same
        size, inner = len(self._characters.kinds), ranges(starts + 1, ends - starts - 1)
        nearest_start, nearest_end = np.zeros(size, np.int64), np.full(size, size)  # Of those around each place.
        np.maximum.at(nearest_start, inner, starts.repeat(ends - starts - 1))
        np.minimum.at(nearest_end, inner, ends.repeat(ends - starts - 1))
        return is_same | (nearest_end[spans.start] < spans.end) | (nearest_start[spans.end] > spans.start)


def _on_given_words(spans: list[Span], pair: Pair) -> list[Span]:
    if not pair.words:
        return spans
    starts, ends = map(set, zip(*(trim(pair.text, *word) for word in pair.words), strict=True))
    return [span for span in spans if span.start in starts and span.end in ends]


def _without_conflicts(spans: Iterable[Span], overlap: str) -> list[Span]:
    kept, holders = [], defaultdict[int, list[Span]](list)  # The kept spans that hold each character.
    for span in spans:
        # A span that crosses another has one of its own edges in it.
        characters = range(span.start, span.end) if overlap in FLAT_OVERLAPS else (span.start, span.end - 1)
        if not any(_conflict(span, other, overlap) for at in characters for other in holders.get(at, ())):
            kept.append(span)
            for at in range(span.start, span.end):
                holders[at].append(span)
    return kept


def _conflict(one: Span, other: Span, overlap: str) -> bool:
    """Of two that share a character."""
    crosses = (one.start - other.start) * (one.end - other.end) > 0
    return overlap in FLAT_OVERLAPS or one[:2] == other[:2] or (overlap == "nested" and crosses)
