"""The `Predictor` as a Transformers pipeline."""

from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass, replace
from typing import Any

from transformers import Pipeline

from .options import NOT_NEGATIVE, option
from .predictor import Plan, PredictionOptions, Predictor
from .shapes import SHAPES, Entity, in_shape
from .spans import Scored
from .torch_backend import TorchBackend


@dataclass(kw_only=True)
class PipelineOptions(PredictionOptions):
    shape: str | None = option(None, "flat pieces that join to the text, or entities with children", choices=SHAPES)
    stride: int | None = option(None, "tokens that windows share (default: the model's)", range=NOT_NEGATIVE)
    ignore_labels: Iterable[str] | None = option(None, "types to leave out")
    aggregation_strategy: Any = option(None, "has no effect, as entities are always whole")
    num_workers: Any = option(None, "has no effect")


class GlobalPointerPipeline(Pipeline):
    """Finds entities, nested ones too, in texts of any length. Options go to the constructor or to a call.

    A text gives a list of entities, and a list of texts gives a list of those. Any other iterable gives an iterator,
    which has a length if the input has one.
    """

    _load_tokenizer = True
    _load_processor = _load_image_processor = _load_video_processor = _load_feature_extractor = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs.pop("local_files_only", None)  # `pipeline()` hands on this option of its own.
        super().__init__(*args, **kwargs)
        if self.tokenizer is None:
            raise ValueError("The pipeline needs the model's tokenizer.")
        self.options = PipelineOptions.parse({name: kwargs.get(name) for name in PipelineOptions.declared()})
        self.predictor = Predictor(TorchBackend(self.model), self.tokenizer, self.model.config, self.options)

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        PipelineOptions.parse(options)
        return {}, {}, {}

    def __call__(self, inputs: Any, batch_size: int | None = None, num_workers: Any = None, **kwargs: Any) -> Any:
        options = PipelineOptions.parse(kwargs | {"batch_size": batch_size})
        shape = options.shape or self.options.shape or "entities"
        stream = self.predictor(self.preprocess(inputs), self._plan(options, shape))
        results = (self.postprocess(outputs, shape) for outputs in stream)
        if isinstance(inputs, str):
            return next(results)
        if isinstance(inputs, list | tuple):
            return list(results)
        return _SizedIterator(results, len(inputs)) if isinstance(inputs, Sized) else results

    def _plan(self, options: PipelineOptions, shape: str) -> Plan:
        plan = self.predictor.plan(options, shape)
        stock = replace(self.options, **options.given())
        if stock.stride is not None:
            plan = plan._replace(cutter=plan.cutter.with_overlap(stock.stride))
        plan.thresholds.update({label: 1 for label in stock.ignore_labels or () if label in plan.thresholds})
        return plan

    def preprocess(self, inputs: Any) -> Iterable[str]:
        if isinstance(inputs, str):
            return [inputs]
        if isinstance(inputs, Mapping | bytes) or getattr(inputs, "ndim", 1) != 1:
            raise TypeError(f"The pipeline takes a text or texts, such as one column, not {type(inputs).__name__}.")
        if isinstance(inputs, Iterable):
            return inputs
        if isinstance(inputs, Sized) and hasattr(inputs, "__getitem__"):  # Such as KeyDataset.
            return map(inputs.__getitem__, range(len(inputs)))
        raise TypeError(f"The pipeline takes a text or texts, not {inputs!r:.60}.")

    def _forward(self, texts: Iterable[str]) -> tuple[str, Scored]:
        return next(self.predictor(texts))

    def postprocess(self, outputs: tuple[str, Scored], shape: str = "entities") -> list[Entity]:
        return in_shape(shape, *outputs)


class _SizedIterator(Iterator[list[Entity]]):
    def __init__(self, results: Iterator[list[Entity]], length: int) -> None:
        self._results, self._length = results, length

    def __next__(self) -> list[Entity]:
        return next(self._results)

    def __len__(self) -> int:
        return self._length
