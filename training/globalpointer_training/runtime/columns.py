"""A table has no entities to hold further keys, so those become keys of the document, and so columns."""

from collections.abc import Iterable, Iterator
from typing import Any

from modeling_globalpointer.predictor import Plan

from ..core.document import Document, with_keys
from ..formats.records import as_text
from ..formats.values import SEPARATOR


def with_columns(documents: Iterable[Document], plan: Plan, as_lists: bool) -> Iterator[Document]:
    """Every document gets every column, as a table's header is written before its rows are known."""
    for document in documents:
        lists = _lists(document, plan)
        cells = lists if as_lists else {name: SEPARATOR.join(map(as_text, each)) for name, each in lists.items()}
        yield with_keys(document, cells)


def column_names(plan: Plan) -> list[str]:
    """All that the plan's steps add to a table."""
    of_text = [key for key, step in (("confidence", plan.calibration), ("alternatives", plan.alternatives)) if step]
    return [*of_text, *_lists({"text": "", "entities": []}, plan)]


def _lists(document: Document, plan: Plan) -> dict[str, list[Any]]:
    lists = {}
    if plan.rules:
        lists["rules"] = [entity["rule"] for entity in document["entities"] if "rule" in entity]
    return lists
