"""Pairs for BERT's next-sentence task: half true neighbours, and half random."""

import random
from collections.abc import Iterator, Sequence
from itertools import pairwise

import regex

from modeling_globalpointer.text.pairs import Pair

IS_NEXT, IS_RANDOM = 0, 1  # As Transformers numbers them.

_SENTENCE_BREAK = regex.compile(r"(?<=\p{Sentence_Terminal}[\p{Pe}\p{Pf}\"']*)\s+|(?<=[。！？])(?![\p{P}\s])|\s*\n\s*")
_TRIES = 50


def true_pairs(pair: Pair) -> Iterator[Pair]:
    """A text with its context or, if it has none, each of its sentences with the next."""
    if pair.context:
        return iter([pair])
    return (Pair(*two) for two in pairwise(filter(str.strip, _SENTENCE_BREAK.split(pair.text))))


def half_random(pairs: Sequence[Pair], rng: random.Random) -> Iterator[tuple[Pair, int]]:
    """Each pair as it is, and again with another's second half, so that neither half alone gives the answer away.

    A pair is left out if no other second half turns up.
    """
    known = set(pairs)
    for pair in pairs:
        others = (Pair(pair.text, rng.choice(pairs).context) for _ in range(_TRIES))
        if other := next((other for other in others if other not in known and other.context != pair.text), None):
            yield from ((pair, IS_NEXT), (other, IS_RANDOM))
