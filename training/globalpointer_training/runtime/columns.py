"""A table has no entities to hold further keys, so those become keys of the document, and so columns."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from modeling_globalpointer.answers.plan import Plan
from modeling_globalpointer.answers.shapes import Entity

from ..core.document import Document, with_keys
from ..formats.containers.markers import PROBABILITY
from ..formats.records import as_text
from ..formats.values import SEPARATOR


class Columns(NamedTuple):
    """Those that a plan's steps add. A type's columns have one item for each of its entities."""

    plan: Plan
    types: Sequence[str]

    def added_to(self, documents: Iterable[Document], as_lists: bool) -> Iterator[Document]:
        """Every document gets every column, as a table's header is written before its rows are known."""
        for document in documents:
            lists = self._lists(document["entities"])
            yield with_keys(document, lists if as_lists else {name: _cell(items) for name, items in lists.items()})

    def names(self) -> list[str]:
        steps = {"confidence": self.plan.calibration, "alternatives": self.plan.alternatives}
        return [*(key for key, step in steps.items() if step), *self._lists([])]

    def _lists(self, entities: list[Entity]) -> dict[str, list[Any]]:
        by_type = defaultdict(list)
        for entity in entities:
            by_type[entity["label"]].append(entity)
        with_ids = self.plan.terms.types if self.plan.terms else ()
        lists = {f"{label}_id": [entity["id"] for entity in by_type[label]] for label in with_ids}
        if self.plan.rules:
            lists["rules"] = [entity["rule"] for entity in entities if "rule" in entity]
        for label in self.plan.quantities.types if self.plan.quantities else ():
            # A range, a bound or a multipack has no one value.
            quantities = [entity.get("quantity", {}) for entity in by_type[label]]
            lists |= {f"{label}_{key}": [quantity.get(key) for quantity in quantities] for key in ("value", "unit")}
        for label in self.types if self.plan.calibration else ():
            lists[f"{label}{PROBABILITY}"] = [entity.get("probability") for entity in by_type[label]]
        return lists


def _cell(items: list[Any]) -> Any:
    """A single number stays one, so that a spreadsheet can sort by it."""
    return items[0] if len(items) == 1 else SEPARATOR.join(map(as_text, items))
