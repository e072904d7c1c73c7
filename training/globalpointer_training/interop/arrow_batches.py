"""What Ray's and Spark's workers share: a model on the worker's own cores, and entities as a column of Arrow."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from modeling_globalpointer.answers.answer import Answers
from modeling_globalpointer.answers.plan import Plan
from modeling_globalpointer.answers.predictor import Predictor, in_blocks
from modeling_globalpointer.text.arrays import sums_before
from modeling_globalpointer.text.pairs import CONTEXT, MARKET, loose_name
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
    if steps.terms is not None:
        entity |= {"id": pa.string(), "similarity": pa.float64()}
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
    fields = result_fields(batch.column_names, text_column, predictor.settings, plan := predictor.plan())
    texts, keys = batch[text_column].to_pylist(), {CONTEXT: predictor.context_key, MARKET: predictor.market_key}
    wanted = {loose_name(name) for usual, key in keys.items() if key for name in (key, key.partition(".")[0], usual)}
    others = {column: batch[column].to_pylist() for column in batch.column_names if loose_name(column) in wanted}
    rows = [row for row, text in enumerate(texts) if text is not None]
    items = ({name: cells[row] for name, cells in others.items()} | {"text": texts[row]} for row in rows)
    pairs = predictor.pairs(items if others else map(texts.__getitem__, rows))
    blocks = list(predictor.answer_blocks(in_blocks(pairs, plan), plan))
    places = np.cumsum(is_text := batch[text_column].is_valid().to_numpy(zero_copy_only=False)) - 1
    for name, field in fields.items():
        column = pa.concat_arrays([pa.array([], field.type), *(_column(name, each, field.type) for each in blocks)])
        batch = batch.append_column(field, column.take(pa.array(places, mask=~is_text)))
    return batch


def _column(name: str, answers: Answers, kind: pa.DataType) -> pa.Array:
    if name == "confidence":
        return pa.array(answers.confidence, kind)
    if name != "entities":
        empty: Any = {"text": "", "entities": []}
        documents: list[Any] = [with_predictions(empty, answer) for answer in answers.one_by_one()]
        return pa.array([document[name] for document in documents], kind)
    owners, types, starts, ends, scores = answers.entities
    texts = [pair.text for pair in answers.pairs]
    quotes = [
        texts[text][start:end] for text, start, end in zip(*map(np.ndarray.tolist, (owners, starts, ends)), strict=True)
    ]
    labels = pa.array(answers.labels).take(types)
    columns = {"start": starts, "end": ends, "label": labels, "score": scores, "text": quotes} | answers.entity_keys
    fields = list(kind.value_type)
    entities = pa.StructArray.from_arrays([pa.array(columns[each.name], each.type) for each in fields], fields=fields)
    return pa.ListArray.from_arrays(sums_before(answers.counts()).astype(np.int32), entities, kind)
