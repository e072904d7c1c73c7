"""How much F1 would vary on other documents of the same kind."""

from collections import Counter

import numpy as np

RESAMPLES = 1000

# Documents by their counts. For each system in turn: its correct entities, and the gold and predicted ones together.
Outcomes = Counter[tuple[int, ...]]


def resampled_f1(outcomes: Outcomes) -> np.ndarray:
    """A row of F1s for each system, all on the same draws of documents. Only counts matter, so those are drawn."""
    kinds, counts = (np.array(column) for column in zip(*sorted(outcomes.items()), strict=True))
    sums = (np.random.default_rng(0).multinomial(counts.sum(), counts / counts.sum(), RESAMPLES) @ kinds).T
    return 2 * sums[::2] / sums[1::2].clip(1)


def interval(samples: np.ndarray) -> list[float]:
    """The middle 95%."""
    return np.quantile(samples, [0.025, 0.975]).tolist()
