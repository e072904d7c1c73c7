"""A text's predictions beside its gold, each pair judged."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from modeling_globalpointer.answers.relations import Relation
from modeling_globalpointer.answers.shapes import Entity
from modeling_globalpointer.text.spans import Span

from ..core.document import Document

ERRORS = ("missed", "false_hit", "wrong_type", "wrong_boundary")
CHANGES = ("fixed", "broken", "wrong_removed", "wrong_added")


class Judged(NamedTuple):
    document: Document
    gold: list[Span]
    predicted: dict[Span, Any]  # With their scores, where a file has them.
    relations: dict[Relation, Any] | None = None  # The predicted ones, if the system gives any.
    entities: Sequence[Entity] = ()  # The predictions as they are written out, with all their keys.
    confidence: Any = None


class Verdict(NamedTuple):
    kind: str  # "correct", or one of ERRORS
    gold: Span | None
    predicted: Span | None


def judge(gold: Iterable[Span], predicted: Iterable[Span]) -> list[Verdict]:
    """Pair each entity at most once: exactly, else with the same edges, else with the overlap of its own type."""
    wanted, found = set(gold), set(predicted)
    verdicts = [Verdict("correct", entity, entity) for entity in sorted(wanted & found)]
    wanted, found = wanted - found, found - wanted
    for _, one, other in sorted(_near_pairs(wanted, found)):
        if one in wanted and other in found:
            verdicts.append(Verdict("wrong_boundary" if one.label == other.label else "wrong_type", one, other))
            wanted.remove(one)
            found.remove(other)
    verdicts += [Verdict("missed", entity, None) for entity in sorted(wanted)]
    return verdicts + [Verdict("false_hit", None, entity) for entity in sorted(found)]


def changes(new: Judged, old: Judged) -> dict[str, set[Span]]:
    """Where two systems' predictions for one text differ."""
    gained, lost = new.predicted.keys() - old.predicted.keys(), old.predicted.keys() - new.predicted.keys()
    gold = set(new.gold)
    return dict(zip(CHANGES, (gained & gold, lost & gold, lost - gold, gained - gold), strict=True))


def outcomes_by_type(new: Judged, old: Judged) -> tuple[tuple[int, ...], dict[str, tuple[int, ...]]]:
    """For each system in turn, its correct entities and the gold and predicted ones together: in all, and by type."""
    counts: dict[str, list[int]] = defaultdict(lambda: [0, 0, 0, 0])
    for column, text in ((0, new), (2, old)):
        for span in (gold := set(text.gold)):
            counts[span.label][column + 1] += 1
        for span in text.predicted:
            counts[span.label][column] += span in gold
            counts[span.label][column + 1] += 1
    overall = tuple(sum(row[column] for row in counts.values()) for column in range(4))
    return overall, {label: tuple(row) for label, row in counts.items()}


def _near_pairs(gold: set[Span], predicted: set[Span]) -> Iterator[tuple[int, Span, Span]]:
    """Overlapping pairs that differ in type or in edges but not both, with how far their edges lie apart."""
    open_entities: list[Span] = []
    for entity in sorted(gold | predicted):
        open_entities = [earlier for earlier in open_entities if earlier.end > entity.start]
        for earlier in open_entities:
            distance = abs(entity.start - earlier.start) + abs(entity.end - earlier.end)
            if (earlier in gold) != (entity in gold) and (distance == 0 or earlier.label == entity.label):
                yield (distance, earlier, entity) if earlier in gold else (distance, entity, earlier)
        open_entities.append(entity)
