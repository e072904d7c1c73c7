"""Which texts would teach a model most."""

import heapq
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from modeling_globalpointer.answers.answer import Answer
from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.text.pairs import Pair, context_of

from ..core.document import Document
from ..formats.matching import fold
from .sharding import find_entities

FAINTEST_SCORE = 0.02
SHORTLIST_PER_PICK = 10

Shortlist = list[tuple[float, Document]]  # Each with its uncertainty.


def uncertainty(answer: Answer) -> float:
    """What a text's labels would tell the model: by its confidence if it has one, or else by its spans' entropies."""
    if answer.confidence is not None:
        return -math.log(answer.confidence)
    chances = np.fromiter(answer.spans.values(), float).clip(1e-9, 1 - 1e-9)
    return float(-(chances * np.log(chances) + (1 - chances) * np.log1p(-chances)).sum())


def text_key(document: Document, context: str | None) -> int:
    """Under another context, a text may have other entities."""
    return hash((fold(document["text"]), context_of(document, context)))


def most_uncertain(predictor: Predictor, documents: Iterable[Document], size: int) -> Shortlist:
    """No two have the same text and context, and no more than `size` are ever held."""
    heap: list[tuple[float, int, Document]] = []
    held, context = set(), predictor.context_key
    plan = predictor.plan() if predictor.settings.calibration else predictor.faint_plan(FAINTEST_SCORE)
    found = find_entities(predictor, documents, plan)
    for number, (document, answer) in enumerate(found):
        if (key := text_key(document, context)) not in held:
            held.add(key)
            heapq.heappush(heap, (uncertainty(answer), -number, document))
            if len(heap) > size:
                held.remove(text_key(heapq.heappop(heap)[2], context))
    return [(score, document) for score, _, document in sorted(heap, reverse=True)]


def mean_vectors(predictor: Predictor, texts: Sequence[str]) -> np.ndarray:
    """The mean of each text's tokens."""
    sums: list[Any] = [0] * len(texts)
    counts = np.zeros((len(texts), 1))
    for index, window, states in predictor.vectors(map(Pair, texts)):
        sums[index] += states[window.owned_tokens].sum(0)
        counts[index] += len(states[window.owned_tokens])
    return np.array(sums) / counts.clip(1)


def pick_diverse(predictor: Predictor, shortlist: Shortlist, count: int) -> list[Document]:
    scores, documents = zip(*shortlist, strict=True)
    vectors = mean_vectors(predictor, [document["text"] for document in documents])
    return [documents[index] for index in spread_out(np.array(scores), vectors, count)]


def spread_out(uncertainties: np.ndarray, vectors: np.ndarray, count: int) -> list[int]:
    """One at a time, the text with the highest product of its uncertainty and its distance from the nearest pick."""
    vectors = vectors - vectors.mean(0)  # An encoder's vectors all lean one way.
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    distances, picks = np.full(len(vectors), 2.0), list[int]()
    for _ in range(min(count, len(vectors))):
        worth = (uncertainties + 1e-9) * distances  # Where the model is sure of all, distance alone decides.
        worth[picks] = -np.inf
        picks.append(int(worth.argmax()))
        distances = np.minimum(distances, 1 - vectors @ vectors[picks[-1]])
    return picks
