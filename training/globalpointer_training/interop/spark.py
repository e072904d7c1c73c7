"""Prediction in Spark."""

import os
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import pyarrow as pa

from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.text.settings import Settings

from ..core.errors import InputError, import_extra
from ..core.hub_names import at_revision
from ..core.outputs import Source
from ..core.signatures import REVISION, with_options
from ..runtime.carried import with_carried
from ..runtime.model_files import read_config
from ..runtime.options import RunOptions
from .arrow_batches import load_on_cores, result_fields, with_entities


@with_options
def predict_on_spark(
    model: Source, frame: Any, text_column: str = "text", *, revision: str | None = REVISION, run: RunOptions
) -> Any:
    """The DataFrame with the column `entities` added, and `relations` if the model has them, through `mapInArrow`.

    Args:
        model: A name on the Hub, or a folder that the driver and every executor see.
    """
    import_extra("pyspark", "spark")
    from pyspark.sql.pandas.types import from_arrow_type
    from pyspark.sql.types import StringType, StructField, StructType

    model = at_revision(model, revision)
    steps = with_carried(model, run).in_force()
    fields = result_fields(frame.columns, text_column, Settings.from_saved(read_config(model)), steps).values()
    added = [StructField(each.name, from_arrow_type(each.type)) for each in fields]
    if not isinstance(kind := frame.schema[text_column].dataType, StringType):
        raise InputError(f"The column {text_column!r} holds {kind.simpleString()}, not texts.")
    for name in ("rules", "terms"):
        if isinstance(path := getattr(run.in_force(), name), str | os.PathLike):
            run = replace(run, **dict[str, Any]({name: os.path.abspath(path)}))
    call = _Call(os.path.abspath(model) if os.path.exists(model) else model, run)

    def predict(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (with_entities(_load(call), batch, text_column) for batch in batches)

    return frame.mapInArrow(predict, StructType([*frame.schema.fields, *added]))


@dataclass(frozen=True)
class _Call:
    """Its tasks share a model. A later call loads its own, as the folder may have changed."""

    model: Source
    options: RunOptions = field(compare=False)
    identity: uuid.UUID = field(default_factory=uuid.uuid4)


@lru_cache(maxsize=2)  # Spark keeps its Python workers from task to task.
def _load(call: _Call) -> Predictor:
    from pyspark import TaskContext

    task: Any = TaskContext.get()
    return load_on_cores(call.model, call.options, task.cpus())
