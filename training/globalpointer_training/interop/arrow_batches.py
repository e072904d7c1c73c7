"""What Ray's and Spark's workers share: a model on the worker's own cores, and entities as a column of Arrow."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from modeling_globalpointer.predictor import Predictor

from ..core.document import with_predictions
from ..core.errors import InputError
from ..core.outputs import Source
from ..runtime.loading import load_predictor
from ..runtime.options import RunOptions

_ENTITY = {"start": pa.int64(), "end": pa.int64(), "label": pa.string(), "score": pa.float64(), "text": pa.string()}
ENTITIES = pa.list_(pa.struct(_ENTITY))


def load_on_cores(model: Source, options: RunOptions, cores: float) -> Predictor:
    """Otherwise each worker would start a thread for every core of its machine."""
    threads = max(1, int(cores))
    os.environ["OMP_NUM_THREADS"] = str(threads)  # An export's session reads it.
    predictor = load_predictor(model, options)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(threads)
    return predictor


def result_column(columns: Sequence[str], text_column: str) -> str:
    if text_column not in columns:
        raise InputError(f"There is no column {text_column!r}. Give text_column one of {list(columns)!r:.300}.")
    name = "entities"
    while name in columns:
        name += "_predicted"
    return name


def with_entities(predictor: Predictor, batch: Any, text_column: str) -> Any:
    """A table or a record batch with one more column, which is null where the text is."""
    name = result_column(batch.column_names, text_column)
    texts = batch[text_column].to_pylist()
    found = predictor(text for text in texts if text is not None)
    documents = (with_predictions({"text": text, "entities": []}, spans) for text, spans in found)
    rows = [None if text is None else next(documents)["entities"] for text in texts]
    return batch.append_column(name, pa.array(rows, ENTITIES))
