"""All that the network found in a block of texts, as flat arrays with a column for the text's number."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..text.arrays import joined, take
from ..text.batches import Batch
from ..text.spans import Scored, sigmoid
from .backend import Found
from .relations import Link, links_of


class SpanTable(NamedTuple):
    text: np.ndarray
    type: np.ndarray
    start: np.ndarray  # In characters.
    end: np.ndarray
    score: np.ndarray

    @classmethod
    def of(cls, texts: Sequence[Scored], labels: Sequence[str]) -> "SpanTable":
        numbers = {label: number for number, label in enumerate(labels)}
        rows = [(text, numbers[label], start, end) for text, own in enumerate(texts) for start, end, label in own]
        scores = [score for own in texts for score in own.values()]
        return cls._make([*np.array(rows, np.int64).reshape(-1, 4).T, np.array(scores, np.float64)])

    def moved(self, origins: np.ndarray) -> "SpanTable":
        """With each text's spans moved by so many characters."""
        shifts = origins[self.text]
        return SpanTable(self.text, self.type, self.start + shifts, self.end + shifts, self.score)


class WordScores(NamedTuple):
    """For a cover, each word is scored as a span of its own, so that none lacks a span to be covered by."""

    text: np.ndarray
    start: np.ndarray
    end: np.ndarray
    logits: np.ndarray  # A column for each type.


class CandidateSpans(NamedTuple):
    """The spans that may become entities."""

    spans: SpanTable
    words: WordScores | None = None
    links: Sequence[tuple[int, dict[Link, float]]] = ()  # With relations: each window's, after its text's number.

    @classmethod
    def of_batch(cls, found: Found, batch: Batch, texts: np.ndarray, relations: Sequence[str]) -> "CandidateSpans":
        """`texts` has the number of each window's text."""
        window, kind, start, end = found.spans.T
        spans, words, links = SpanTable(texts[window], kind, start, end, sigmoid(found.logits)), None, []
        if batch.asked_spans is not None and found.asked_logits is not None:
            window, word = (batch.asked_spans[..., 0] >= 0).nonzero()
            bounds = batch.offset_mapping[window[:, None], batch.asked_spans[window, word], [0, 1]]
            words = WordScores(texts[window], bounds[:, 0], bounds[:, 1], found.asked_logits[window, word])
        if found.links:
            for window, text in enumerate(texts.tolist()):
                own = found.links.spans[:, 0] == window
                links.append((text, links_of(found.links.spans[own, 1:], found.links.logits[own], relations)))
        return cls(spans, words, links)

    @classmethod
    def of_all(cls, parts: Sequence["CandidateSpans"]) -> "CandidateSpans":
        spans, words = [part.spans for part in parts], [part.words for part in parts if part.words]
        links = [each for part in parts for each in part.links]
        return cls(joined(spans or [SpanTable.of([], [])]), joined(words) if words else None, links)

    def of_texts(self, texts: slice) -> "CandidateSpans":
        """As if only these had been run."""
        first, stop = texts.start, texts.stop

        def own(table: Any) -> Any:
            return take(table._replace(text=table.text - first), (first <= table.text) & (table.text < stop))

        links = [(text - first, each) for text, each in self.links if first <= text < stop]
        return CandidateSpans(own(self.spans), self.words and own(self.words), links)
