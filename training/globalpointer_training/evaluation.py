"""A model's scores on annotated documents."""

import logging
from typing import Any

from tqdm.auto import tqdm

from modeling_globalpointer.document_encoder import gold_entities

from .errors import InputError
from .formats.reading import DocumentReader
from .metrics import Tally
from .prediction import Model, as_pipeline, find_entities
from .processes import processes, refuse_shared_stdin
from .statistics import nested

logger = logging.getLogger(__name__)


def evaluate(model: Model, data: Any, **reading: Any) -> dict[str, Any]:
    """Exact-match `precision`, `recall` and `f1` from 0 to 1, with macro means, counts and `per_type`.

    Args:
        model: A model's folder or name, or a pipeline from `load_pipeline`.
        data: Any source that `read_documents` takes.
        reading: The options of `read_documents`. The default split is "test".
    """
    refuse_shared_stdin(data)
    pipeline, reader = as_pipeline(model), DocumentReader(data, **reading, default_splits=("test",))
    results = find_entities(pipeline, (document for _, document in reader.with_places()))
    overall, inner = Tally(), Tally()
    for document, found in tqdm(
        results, "Evaluating", unit=" texts", disable=None if processes().is_main_process else True
    ):
        gold = gold_entities(document["text"], document["entities"])
        predicted = [(entity["start"], entity["end"], entity["label"]) for entity in found]
        overall.add(predicted, gold)
        inside = nested(entity[:2] for entity in gold)
        inner.add(predicted, [entity for entity in gold if entity[:2] in inside])
    reader.refuse_suspect_offsets()
    if not overall.gold:
        raise InputError(f"{reader.name} holds no entities, so there is nothing to score.")
    if unknown := {label: n for label, n in overall.gold.items() if label not in pipeline.model.config.label2id}:
        logger.warning(f"{reader.name}: the model lacks these types, which count as missed: {unknown}.")
    inner_scores = inner.scores()
    return overall.scores() | {"nested": {name: inner_scores[name] for name in ("recall", "gold", "correct")}}
