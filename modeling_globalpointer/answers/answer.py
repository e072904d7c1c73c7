"""A text's entities, with all that the engine's steps say about them."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any, Protocol

from ..text.pairs import Pair
from ..text.spans import Scored, Span
from ..text.words import WordScores


class Answer(Scored):
    """A step adds its keys here, and every way out shows them with no code of its own."""

    words: WordScores | None = None  # Only a window's spans have these, and only for a cover.
    alternatives: list[tuple[float, "Answer"]] | None = None  # The best readings, each after its probability.

    def __init__(self, spans: Any = ()) -> None:
        super().__init__(spans)
        self.entity_keys: dict[Span, dict[str, Any]] = defaultdict(dict)
        self.text_keys: dict[str, Any] = {}
        self.notes: list[str] = []  # What a step could not do. These are counted, and are no part of the output.


class ValueReader(Protocol):
    """A step that gives the entities of some types a value."""

    @property
    def types(self) -> Collection[str]: ...

    def __call__(self, pair: Pair, answer: Answer) -> None: ...


def as_answer(spans: Scored) -> Answer:
    return spans if isinstance(spans, Answer) else Answer(spans)
