"""What an update changed."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from modeling_globalpointer.answers.predictor import Predictor

from ...analysis.gate import Gate
from ...core.document import Document, gold_spans, is_annotated
from ...runtime.comparison import side_by_side
from ...runtime.sharding import find_entities
from ..data.spool import Spool

MOST_TEXTS_CHECKED = 2000


def describe_changes(old: Predictor, new: Predictor, documents: Spool, held_out: Spool | None) -> dict[str, Any]:
    """The new types, how many training texts come out as labelled, and on held-out data the old F1 beside the new."""
    step = -(-documents.count // MOST_TEXTS_CHECKED)
    checked = list(islice(documents, 0, None, step))
    changes = {
        "new_types": [label for label in new.settings.labels if label not in old.settings.labels],
        "dropped_types": [label for label in old.settings.labels if label not in new.settings.labels],
        "texts": len(checked),
        "as_labelled": _count_as_labelled(new, checked),
        "as_labelled_before": _count_as_labelled(old, checked),
    }
    if held_out is None:
        return changes
    gate = Gate(new.market_key)
    for _, (ours, theirs) in side_by_side([new, old], held_out.with_places(), held_out.name):
        gate.add(ours, theirs)
    return changes | {"against": gate.report()}


def _count_as_labelled(predictor: Predictor, documents: Iterable[Document]) -> int:
    count = 0
    for document, found in find_entities(predictor, documents):
        gold, ruled_on = set(gold_spans(document)), {span for span in found.spans if is_annotated(document, span.label)}
        count += gold <= ruled_on if document.get("incomplete") else gold == ruled_on
    return count
