"""A table has no entities to hold further keys, so those become keys of the document, and so columns."""

from collections.abc import Iterable, Iterator
from typing import Any

from modeling_globalpointer.answers.plan import Plan

from ..core.document import Document, with_keys
from ..formats.containers.markers import PROBABILITY
from ..formats.records import as_text
from ..formats.values import SEPARATOR


def with_columns(documents: Iterable[Document], plan: Plan, as_lists: bool) -> Iterator[Document]:
    """Every document gets every column, as a table's header is written before its rows are known."""
    for document in documents:
        lists = _lists(document, plan)
        yield with_keys(document, lists if as_lists else {name: _cell(items) for name, items in lists.items()})


def column_names(plan: Plan) -> list[str]:
    """All that the plan's steps add to a table."""
    of_text = [key for key, step in (("confidence", plan.calibration), ("alternatives", plan.alternatives)) if step]
    return [*of_text, *_lists({"text": "", "entities": []}, plan)]


def _cell(items: list[Any]) -> Any:
    """A single number stays one, so that a spreadsheet can sort by it."""
    return items[0] if len(items) == 1 else SEPARATOR.join(map(as_text, items))


def _lists(document: Document, plan: Plan) -> dict[str, list[Any]]:
    lists: dict[str, list[Any]] = {}
    for label in plan.thresholds if plan.calibration else ():
        lists[f"{label}{PROBABILITY}"] = [e.get("probability") for e in document["entities"] if e["label"] == label]
    if plan.rules:
        lists["rules"] = [entity["rule"] for entity in document["entities"] if "rule" in entity]
    for label in plan.quantities.types if plan.quantities else ():
        # One item for each of the type's entities. A range or a multipack has no one value.
        quantities = [entity.get("quantity", {}) for entity in document["entities"] if entity["label"] == label]
        lists |= {f"{label}_{key}": [quantity.get(key) for quantity in quantities] for key in ("value", "unit")}
    return lists
