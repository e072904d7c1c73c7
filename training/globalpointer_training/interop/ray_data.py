"""Prediction in Ray Data."""

from typing import Any

import pyarrow as pa

from ..core.errors import import_extra
from ..core.outputs import Source
from ..runtime.options import RunOptions
from .arrow_batches import load_on_cores, with_entities


class RayPredictor:
    """For `Dataset.map_batches`, with `batch_format="pyarrow"`. It adds the column `entities`, and any `relations`.

    Args:
        model: A name on the Hub, or a folder that every worker sees.
        keywords: The options of `load_pipeline`.
    """

    def __init__(self, model: Source, text_column: str = "text", **keywords: Any) -> None:
        cores = import_extra("ray", "ray").get_runtime_context().get_assigned_resources().get("CPU", 1)
        self._predictor, self._text_column = load_on_cores(model, RunOptions.parse(keywords), cores), text_column

    def __call__(self, batch: Any) -> pa.Table:
        return with_entities(self._predictor, pa.table(batch), self._text_column)
