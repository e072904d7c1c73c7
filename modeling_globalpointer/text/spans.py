"""Labelled spans of characters, as they are learned, found and scored."""

import math
import unicodedata
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

PADDING = -100  # In rows of spans. It is what Trainer pads with when it joins batches.
_LEAST_SCORE = 1e-30


class Span(NamedTuple):
    start: int
    end: int  # Exclusive.
    label: str

    def overlaps(self, other: "Span") -> bool:
        return self.start < other.end and other.start < self.end


Scored = dict[Span, float]


def sigmoid(logits: Any) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -np.asarray(logits, np.float64)))


def logit(score: float) -> float:
    """It stays finite for 0 and 1."""
    return math.log((score + _LEAST_SCORE) / (1 - score + _LEAST_SCORE))


def logits_of(scores: np.ndarray) -> np.ndarray:
    return np.log((scores + _LEAST_SCORE) / (1 - scores + _LEAST_SCORE))


def outer_first(span: Span) -> tuple[int, int]:
    return span.start, -span.end


def trim(text: str, start: int, end: int) -> tuple[int, int]:
    """Drop whitespace and invisible characters from both edges of a span. A blank span becomes empty."""
    while start < end and is_blank(text[start]):
        start += 1
    while start < end and is_blank(text[end - 1]):
        end -= 1
    return start, end


def is_blank(character: str) -> bool:
    return character.isspace() or character == "\ufffd" or unicodedata.category(character) in ("Cc", "Cf", "Cs")


def spans_of(text: str, entities: Iterable[Mapping[str, Any]]) -> list[Span]:
    """A document's entities: checked, trimmed, distinct and in order."""
    distinct = set()
    for entity in entities:
        start, end = entity["start"], entity["end"]
        if not (isinstance(start, Integral) and isinstance(end, Integral) and 0 <= int(start) < int(end) <= len(text)):
            raise ValueError(f"{dict(entity)} is no span of the {len(text)} characters of {text[:60]!r}.")
        first, last = trim(text, int(start), int(end))
        distinct.add(Span(*((first, last) if first < last else (int(start), int(end))), entity["label"]))
    return sorted(distinct)
