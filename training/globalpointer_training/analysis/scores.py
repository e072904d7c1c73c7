"""Exact-match scores of entities and relations: overall, by a key of the documents, and how much they would vary."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

import numpy as np

from modeling_globalpointer.answers.relations import Relation
from modeling_globalpointer.text.pairs import value_at
from modeling_globalpointer.text.spans import Span

from ..core.document import gold_relations, has_relations
from .verdicts import Judged

RATES = ("precision", "recall", "f1")
NO_GROUP = "(none)"
RESAMPLES = 1000

# Documents by their counts. For each system in turn: its correct entities, and the gold and predicted ones together.
Outcomes = Counter[tuple[int, ...]]


class Tally:
    """Counts of gold, predicted and correct spans or relations per label, gathered one text at a time."""

    def __init__(self) -> None:
        self.gold: Counter[str] = Counter()
        self.predicted: Counter[str] = Counter()
        self.correct: Counter[str] = Counter()

    def add(self, predicted: Iterable[Span | Relation], gold: Iterable[Span | Relation]) -> None:
        found, wanted = Counter(predicted), Counter(gold)
        for counts, spans in ((self.predicted, found), (self.gold, wanted), (self.correct, found & wanted)):
            counts.update(label for _, _, label in spans.elements())

    def scores(self) -> dict[str, Any]:
        """Micro scores, their macro means over the types that occur, and `per_type`."""
        per_type = {
            label: rates_of(self.correct[label], self.predicted[label], self.gold[label])
            for label in sorted(self.gold | self.predicted)
        }
        macro = {f"macro_{rate}": fmean([row[rate] for row in per_type.values()] or [0]) for rate in RATES}
        return (
            rates_of(self.correct.total(), self.predicted.total(), self.gold.total()) | macro | {"per_type": per_type}
        )


def rates_of(correct: int, predicted: int, gold: int) -> dict[str, Any]:
    return {
        "precision": correct / max(predicted, 1),
        "recall": correct / max(gold, 1),
        "f1": 2 * correct / max(predicted + gold, 1),
        "gold": gold,
        "predicted": predicted,
        "correct": correct,
    }


class RelationTally(Tally):
    """Once a system lists relations for any text, a text for which it lists none has missed all of its own."""

    def __init__(self) -> None:
        super().__init__()
        self.is_predicted = False

    def add_text(self, place: str, judged: Judged) -> dict[Relation, Any] | None:
        """Returns the gold relations that the text was scored against, or `None` if it is not labelled for them."""
        self.is_predicted |= judged.relations is not None
        if judged.relations is None and not has_relations(judged.document):
            return None
        gold = gold_relations(place, judged.document)
        if gold is not None:
            self.add((judged.relations or {}).keys(), gold.keys())
        return gold

    @property
    def is_scored(self) -> bool:
        """Whether both the system and the data have relations."""
        return self.is_predicted and bool(self.gold)


def group_of(document: Mapping[str, Any], key: str) -> str:
    """Its value under one of the user's keys, such as a market."""
    return value_name(value_at(document, key))


def value_name(value: Any) -> str:
    if value is None:
        return NO_GROUP
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def resampled_f1(outcomes: Outcomes) -> np.ndarray:
    """A row of F1s for each system, all on the same draws of documents. Only counts matter, so those are drawn."""
    kinds, counts = (np.array(column) for column in zip(*sorted(outcomes.items()), strict=True))
    sums = (np.random.default_rng(0).multinomial(counts.sum(), counts / counts.sum(), RESAMPLES) @ kinds).T
    return 2 * sums[::2] / sums[1::2].clip(1)


def interval(samples: np.ndarray) -> list[float]:
    """The middle 95%."""
    return np.quantile(samples, [0.025, 0.975]).tolist()
