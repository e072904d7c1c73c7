"""Whether a new system is better than an old one on the same documents."""

from collections import Counter, defaultdict
from typing import Any

from .scores import Outcomes, interval, resampled_f1
from .verdicts import CHANGES, Judged, changes, outcomes_by_type

_ALL_TYPES = None


class Difference:
    def __init__(self) -> None:
        self._outcomes: dict[str | None, Outcomes] = defaultdict(Counter)
        self._changes: Counter[tuple[str | None, str]] = Counter()
        self._entities: dict[str, list[dict[str, Any]]] = {"fixed": [], "broken": []}

    def add(self, place: str, new: Judged, old: Judged) -> None:
        overall, by_type = outcomes_by_type(new, old)
        for label, outcome in [(_ALL_TYPES, overall), *by_type.items()]:
            self._outcomes[label][outcome] += 1
        for kind, spans in changes(new, old).items():
            for span in sorted(spans):
                self._changes.update([(_ALL_TYPES, kind), (span.label, kind)])
                if kind in self._entities:
                    text = new.document["text"][span.start : span.end]
                    self._entities[kind].append({"place": place, **span._asdict(), "text": text})

    def report(self) -> dict[str, Any]:
        per_type = {label: self._row(label) for label in sorted(filter(None, self._outcomes))}
        listed = {f"{kind}_entities": entities for kind, entities in self._entities.items()}
        return self._row(_ALL_TYPES) | {"per_type": per_type} | listed

    def _row(self, label: str | None) -> dict[str, Any]:
        outcomes = self._outcomes[label].copy()
        outcomes[0, 0, 0, 0] += self._outcomes[_ALL_TYPES].total() - outcomes.total()  # Those without this type.
        sums = [sum(outcome[index] * count for outcome, count in outcomes.items()) for index in range(4)]
        new, old = 2 * sums[0] / max(sums[1], 1), 2 * sums[2] / max(sums[3], 1)
        new_samples, old_samples = resampled_f1(outcomes)
        scores = {
            "new_f1": new,
            "old_f1": old,
            "difference": new - old,
            "interval": interval(new_samples - old_samples),
        }
        return scores | {kind: self._changes[label, kind] for kind in CHANGES}
