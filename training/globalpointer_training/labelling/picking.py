"""Which texts would teach a model most."""

import math

import numpy as np

from modeling_globalpointer.answers import Answer
from modeling_globalpointer.spans import Scored


def uncertainty(scores: Scored) -> float:
    """What a text's labels would tell the model: by its confidence if it has one, or else by its spans' entropies."""
    if isinstance(scores, Answer) and "confidence" in scores.text_keys:
        return -math.log(scores.text_keys["confidence"])
    chances = np.fromiter(scores.values(), float).clip(1e-9, 1 - 1e-9)
    return float(-(chances * np.log(chances) + (1 - chances) * np.log1p(-chances)).sum())


def pick_diverse(uncertainties: np.ndarray, vectors: np.ndarray, count: int) -> list[int]:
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
