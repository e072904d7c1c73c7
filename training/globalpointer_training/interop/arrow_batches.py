"""What Ray's and Spark's workers share: a model on the worker's own cores, and entities as a column of Arrow."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from modeling_globalpointer.answers.plan import Plan
from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.text.pairs import CONTEXT, MARKET
from modeling_globalpointer.text.settings import Settings

from ..core.document import with_predictions
from ..core.errors import InputError
from ..core.outputs import Source
from ..formats.records import PREDICTED, free_name
from ..runtime.loading import load_predictor
from ..runtime.options import RunOptions

_ENTITY = {"start": pa.int64(), "end": pa.int64(), "label": pa.string(), "score": pa.float64(), "text": pa.string()}
_RELATION = {"head": pa.int64(), "tail": pa.int64(), "label": pa.string(), "score": pa.float64()}
_AMOUNT = {"value": pa.float64(), "unit": pa.string()}
_QUANTITY = _AMOUNT | {"kind": pa.string(), "operator": pa.string(), "parts": pa.list_(pa.struct(_AMOUNT))}
ENTITIES, RELATIONS = pa.list_(pa.struct(_ENTITY)), pa.list_(pa.struct(_RELATION))


def load_on_cores(model: Source, options: RunOptions, cores: float) -> Predictor:
    """Otherwise each worker would start a thread for every core of its machine."""
    threads = max(1, int(cores))
    os.environ["OMP_NUM_THREADS"] = str(threads)  # An export's session reads it.
    predictor = load_predictor(model, options)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(threads)
    return predictor


def result_fields(
    columns: Sequence[str], text_column: str, settings: Settings, steps: Plan | RunOptions
) -> dict[str, pa.Field]:
    """The column that each key of a document goes to. A schema must be known before there is any answer."""
    if text_column not in columns:
        raise InputError(f"There is no column {text_column!r}. Give text_column one of {list(columns)!r:.300}.")
    entity = dict(_ENTITY)
    if steps.rules is not None:
        entity["rule"] = pa.string()
    if steps.quantities:
        entity["quantity"] = pa.struct(_QUANTITY)
    if settings.calibration:
        entity["probability"] = pa.float64()
    kinds = {"entities": pa.list_(pa.struct(entity))}
    if settings.relation_types:
        kinds["relations"] = RELATIONS
    if settings.calibration:
        kinds["confidence"] = pa.float64()
    if steps.alternatives:
        kinds["alternatives"] = pa.list_(pa.struct({"probability": pa.float64(), "entities": kinds["entities"]}))
    return {key: pa.field(free_name(key, columns, PREDICTED), kind) for key, kind in kinds.items()}


def with_entities(predictor: Predictor, batch: Any, text_column: str) -> Any:
    """A table or a record batch with the result's columns, which are null where the text is."""
    fields = result_fields(batch.column_names, text_column, predictor.settings, predictor.plan())
    texts, keys = batch[text_column].to_pylist(), {CONTEXT: predictor.context_key, MARKET: predictor.market_key}
    wanted = {name for usual, key in keys.items() if key for name in (key, key.partition(".")[0], usual)}
    others = {column: batch[column].to_pylist() for column in wanted if column in batch.column_names}
    rows = (row for row, text in enumerate(texts) if text is not None)
    found = predictor({name: cells[row] for name, cells in others.items()} | {"text": texts[row]} for row in rows)
    documents = iter([with_predictions({"text": text, "entities": []}, spans) for text, spans in found])
    results: list[Any] = [{} if text is None else next(documents) for text in texts]
    for name, field in fields.items():
        batch = batch.append_column(field, pa.array([result.get(name) for result in results], field.type))
    return batch
