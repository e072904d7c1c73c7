"""Whether a new system is worse than an old one beyond chance, overall or in any market."""

import math
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from modeling_globalpointer.text.pairs import market_of

from .scores import NO_GROUP, Outcomes
from .verdicts import Judged

# The chance that a system as good as the old one fails. Half goes to the overall test, and the markets share the rest.
FALSE_ALARMS = 0.05
OVERALL = "all texts"

_DRAWS_AT_ONCE, _EXPECTED_HITS = 2000, 25


class Gate:
    def __init__(self, market_key: str | None) -> None:
        self._key = market_key
        self._outcomes: dict[str, Outcomes] = defaultdict(Counter)

    def add(self, new: Judged, old: Judged) -> None:
        self._outcomes[market_of(new.document, self._key) or NO_GROUP][*_counts(new), *_counts(old)] += 1

    def report(self) -> dict[str, Any]:
        """Both F1s overall and for each of the `markets`, and the places where the new one is `worse`."""
        overall = _compared(sum(self._outcomes.values(), Counter()), FALSE_ALARMS / 2)
        names = sorted(self._outcomes) if set(self._outcomes) != {NO_GROUP} else []
        markets = {name: _compared(self._outcomes[name], FALSE_ALARMS / 2 / len(names)) for name in names}
        worse = [OVERALL] * overall["is_worse"] + [f"the market {n!r}" for n in names if markets[n]["is_worse"]]
        return overall | {"markets": markets, "worse": worse}


def _counts(judged: Judged) -> tuple[int, int]:
    return len(judged.predicted.keys() & judged.gold), len(judged.gold) + len(judged.predicted)


def _compared(outcomes: Outcomes, level: float) -> dict[str, Any]:
    kinds, counts = (np.array(column) for column in zip(*sorted(outcomes.items()), strict=True))
    new, old = map(float, _f1s(counts @ kinds))
    is_worse = new < old and _is_beyond_chance(kinds, counts, level)
    return {"new_f1": new, "old_f1": old, "difference": new - old, "texts": outcomes.total(), "is_worse": is_worse}


def _f1s(sums: np.ndarray) -> np.ndarray:
    return (2 * sums[..., ::2] / sums[..., 1::2].clip(1)).T


def _is_beyond_chance(kinds: np.ndarray, counts: np.ndarray, level: float) -> bool:
    """A paired permutation test: were the systems equally good, each text's two answers could change places.

    Unlike a bootstrap, it keeps its level in a market of a few texts.
    """
    sums, moves = counts @ kinds, np.roll(kinds, 2, axis=1) - kinds
    observed, differs = np.subtract(*_f1s(sums)), moves.any(1)
    generator, rounds = np.random.default_rng(0), math.ceil(_EXPECTED_HITS / level / _DRAWS_AT_ONCE)
    allowed = level * rounds * _DRAWS_AT_ONCE
    for _ in range(rounds):
        swapped = generator.binomial(counts[differs], 0.5, (_DRAWS_AT_ONCE, differs.sum()))
        allowed -= (np.subtract(*_f1s(sums + swapped @ moves[differs])) <= observed + 1e-12).sum()
        if allowed < 1:
            return False
    return True
