"""Which relations are right. Both `evaluate` and the viewer count them here."""

from typing import Any

from modeling_globalpointer.answers.relations import Relation

from ..core.document import gold_relations, has_relations
from .scores import Tally
from .verdicts import Judged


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
