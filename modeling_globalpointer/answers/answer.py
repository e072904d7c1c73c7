"""What is said of a text, and of a whole block of texts."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, repeat
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..text.pairs import Pair
from ..text.spans import Scored, Span, outer_first
from .candidates import SpanTable
from .relations import Relation

ID_KEYS = ("id", "similarity")  # Unlike an entity's other keys, these are given even if they are `None`.


class ValueReader(Protocol):
    """A step that gives the entities of some types a value."""

    @property
    def types(self) -> Collection[str]: ...

    def __call__(self, pair: Pair, span: Span) -> dict[str, Any] | str:
        """The value, or the reason that there is none."""


class TermIds(Protocol):
    """A step that gives entities their ids in a catalogue."""

    @property
    def types(self) -> Collection[str]: ...

    def match(self, text: str, label: str) -> tuple[str | None, float | None]:
        """The values of `ID_KEYS`."""


@dataclass(slots=True)
class Answer:
    """A text's entities. What a step that is off would have said is `None`."""

    pair: Pair
    spans: Scored  # In order of start, the longer first.
    entity_keys: Mapping[str, Sequence[Any]] | None = None  # Such as "probability": a value or `None` for each span.
    relations: dict[Relation, float] | None = None
    confidence: float | None = None
    alternatives: list[tuple[float, "Answer"]] | None = None  # The best readings, each after its probability.
    notes: Sequence[str] | None = None  # What a step could not do. These are counted, and are no part of the output.

    @classmethod
    def of(cls, text: str, spans: Scored) -> "Answer":
        return cls(Pair(text), {span: spans[span] for span in sorted(spans, key=outer_first)})


class Answers(NamedTuple):
    """The same for a block, as columns. Those after `entity_keys` have an item for each text."""

    pairs: Sequence[Pair]
    labels: Sequence[str]
    entities: SpanTable  # By text, and then in the order of an `Answer`.
    entity_keys: dict[str, list[Any]]
    relations: list[dict[Relation, float]] | None = None
    confidence: list[float] | None = None
    alternatives: list[list[tuple[float, Answer]]] | None = None
    notes: list[list[str]] | None = None

    def counts(self) -> np.ndarray:
        """Of each text's entities."""
        return np.bincount(self.entities.text, minlength=len(self.pairs))

    def spans(self) -> Iterator[Span]:
        _, kinds, starts, ends, _ = self.entities
        rows = zip(starts.tolist(), ends.tolist(), map(self.labels.__getitem__, kinds.tolist()), strict=True)
        return map(tuple.__new__, repeat(Span), rows)  # Twice as quick as `Span._make`.

    def scored(self) -> list[Scored]:
        items = zip(self.spans(), self.entities.score.tolist(), strict=True)
        return [dict(islice(items, count)) for count in self.counts().tolist()]

    def one_by_one(self) -> list[Answer]:
        keys = None
        if self.entity_keys:
            ends = self.counts().cumsum().tolist()
            owns = map(slice, [0, *ends], ends)
            keys = [{name: column[own] for name, column in self.entity_keys.items()} for own in owns]
        columns = (keys, self.relations, self.confidence, self.alternatives, self.notes)
        return list(map(Answer, self.pairs, self.scored(), *[column or repeat(None) for column in columns]))
