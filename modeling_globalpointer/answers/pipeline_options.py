"""The pipeline's options. The server takes them too, so they need no Transformers."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from ..text.options import NOT_NEGATIVE, option
from .plan import Plan, PredictionOptions
from .predictor import Predictor
from .shapes import SHAPES, Form


@dataclass(frozen=True, kw_only=True)
class PipelineOptions(PredictionOptions):
    shape: str | None = option(None, "flat pieces that join to the text, or entities with children", choices=SHAPES)
    details: bool | None = option(
        None, "give each text as an object with its entities, confidence and alternatives (default: with alternatives)"
    )
    stride: int | None = option(None, "tokens that windows share (default: the model's)", range=NOT_NEGATIVE)
    ignore_labels: Iterable[str] | None = option(None, "types to leave out")
    aggregation_strategy: Any = option(None, "has no effect, as entities are always whole")
    num_workers: Any = option(None, "has no effect")

    def plan(self, predictor: Predictor, defaults: "PipelineOptions | None" = None) -> tuple[Plan, Form]:
        """The plan of one call, and the form of its answers."""
        merged = replace(defaults, **self.given()) if defaults else self
        shape = merged.shape or "entities"
        plan = predictor.plan(self, shape)
        if merged.stride is not None:
            plan = plan._replace(cutter=plan.cutter.with_overlap(merged.stride))
        form = Form(shape, bool(merged.alternatives) if merged.details is None else merged.details)
        if not form.details:
            plan = plan._replace(alternatives=0)
        return plan.without(merged.ignore_labels) if merged.ignore_labels else plan, form
