"""Which labelling wins where a text has several."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

from modeling_globalpointer.text.pairs import pair_of

from ...core.document import Document, gold_relations, gold_spans, has_relations, is_annotated, is_by_person, with_types
from .spool import Spool


class Priority(NamedTuple):
    """A complete labelling beats a list's marks, and a person's beats a model's. Then the later file wins."""

    is_complete: bool
    is_by_person: bool
    is_new: bool  # As against kept with the old model.
    source: int

    @classmethod
    def of(cls, document: Document, is_new: bool, source: int) -> "Priority":
        return cls(not document.get("incomplete"), is_by_person(document), is_new, source)


class Conflicts:
    """The texts that have several labellings, among the new documents and those that an old model keeps.

    Its steps leave each type of each text to the labelling with the highest priority.
    """

    def __init__(self, new: Spool, kept: Spool, types: Iterable[str], context_key: str | None) -> None:
        def labellings() -> Iterator[tuple[int, Priority, Document]]:
            for spool in (kept, new):
                for source, _, document in spool.with_sources():
                    yield self._key(document), Priority.of(document, spool is new, source), document

        self._types, self._context_key = set(types), context_key
        self._first: dict[int, Priority] = {}
        contested = {key for key, priority, _ in labellings() if self._first.setdefault(key, priority) != priority}
        rivals = [each for each in labellings() if each[0] in contested] if contested else []
        self._rivals: dict[int, dict[Priority, Document]] = defaultdict(dict)
        for key, priority, document in rivals:
            self._rivals[key][priority] = document
        self.overruled = sum(
            any(_contradicts(winner, document) for winner in self._winners(document, priority))
            for _, priority, document in rivals
        )

    def settle_new(self, source: int, document: Document) -> Document | None:
        return self._settled(document, Priority.of(document, True, source))

    def settle_kept(self, source: int, document: Document) -> Document | None:
        return self._settled(document, Priority.of(document, False, source))

    def has_no_labels(self, _: int, document: Document) -> bool:
        return self._key(document) not in self._first

    def _key(self, document: Document) -> int:
        return hash(pair_of(document, self._context_key))

    def _winners(self, document: Document, priority: Priority) -> list[Document]:
        rivals = self._rivals.get(self._key(document), {}) if self._rivals else {}
        return [rival for its, rival in rivals.items() if its > priority]

    def _settled(self, document: Document, priority: Priority) -> Document | None:
        winners = self._winners(document, priority)
        complete = [winner for winner in winners if not winner.get("incomplete")]
        differs = any(_contradicts(winner, document) for winner in winners)
        if complete and (differs or not priority.is_complete):
            return _left_by(complete, document, self._types)
        return None if differs else document


def _contradicts(winner: Document, loser: Document) -> bool:
    """On the types that both were labelled for. The gaps of an incomplete document contradict nothing."""
    if winner.get("incomplete"):
        pairs = product(gold_spans(winner), gold_spans(loser))
        return any(one != other and one.overlaps(other) for one, other in pairs)
    ours, theirs = (
        {span for span in gold_spans(each) if is_annotated(winner, span.label) and is_annotated(loser, span.label)}
        for each in (winner, loser)
    )
    if loser.get("incomplete"):
        return not theirs <= ours
    relations = [gold_relations("a document", each) if has_relations(each) else None for each in (winner, loser)]
    return ours != theirs or (None not in relations and set(relations[0] or ()) != set(relations[1] or ()))


def _left_by(winners: list[Document], loser: Document, types: set[str]) -> Document | None:
    """The loser with only the types that no winner was labelled for, if there are any."""
    left = {label for label in types if is_annotated(loser, label) and not any(is_annotated(w, label) for w in winners)}
    return with_types(loser, left) | {"annotated_labels": sorted(left), "relations": None} if left else None
