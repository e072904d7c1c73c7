"""Prediction in Ray Data."""

from typing import Any

import pyarrow as pa

from ..core.errors import import_extra
from ..core.hub_names import at_revision
from ..core.outputs import Source
from ..core.signatures import REVISION, with_options
from ..runtime.options import RunOptions
from .arrow_batches import load_on_cores, with_entities


class RayPredictor:
    """For `Dataset.map_batches`, with `batch_format="pyarrow"`. It adds the column `entities`, and any `relations`.

    Args:
        model: A name on the Hub, or a folder that every worker sees.
    """

    @with_options
    def __init__(
        self, model: Source, text_column: str = "text", *, revision: str | None = REVISION, run: RunOptions
    ) -> None:
        cores = import_extra("ray", "ray").get_runtime_context().get_assigned_resources().get("CPU", 1)
        self._predictor, self._text_column = load_on_cores(at_revision(model, revision), run, cores), text_column

    def __call__(self, batch: Any) -> pa.Table:
        return with_entities(self._predictor, pa.table(batch), self._text_column)
