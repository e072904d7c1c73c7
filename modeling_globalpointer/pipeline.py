"""The `Predictor` as a Transformers pipeline."""

from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any

from transformers import Pipeline

from .answers.pipeline_options import PipelineOptions
from .answers.predictor import Predictor
from .answers.shapes import Entity, Form
from .text.spans import Scored
from .torch_backend import TorchBackend


class GlobalPointerPipeline(Pipeline):
    """Finds entities, nested ones too, in texts of any length. Options go to the constructor or to a call.

    A text gives a list of entities, and a list of texts gives a list of those. Any other iterable gives an iterator,
    which has a length if the input has one. In place of a text, a dict may hold `text` and the model's context.
    With `details=True`, a text gives a dict of its `entities` and any `confidence` and `alternatives`.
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

    def save_pretrained(self, save_directory: Any, **kwargs: Any) -> None:
        """The model saves the pipeline's code with its own. The base class would copy this module beside it."""
        self.model.save_pretrained(save_directory, **kwargs)
        self.tokenizer.save_pretrained(save_directory, **kwargs)

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        PipelineOptions.parse(options)
        return {}, {}, {}

    def __call__(self, inputs: Any, batch_size: int | None = None, num_workers: Any = None, **kwargs: Any) -> Any:
        plan, form = PipelineOptions.parse(kwargs | {"batch_size": batch_size}).plan(self.predictor, self.options)
        results = (self.postprocess(outputs, *form) for outputs in self.predictor(self.preprocess(inputs), plan))
        if _is_one(inputs):
            return next(results)
        if isinstance(inputs, list | tuple):
            return list(results)
        return _SizedIterator(results, len(inputs)) if isinstance(inputs, Sized) else results

    def preprocess(self, inputs: Any) -> Iterable[Any]:
        if _is_one(inputs):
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

    def postprocess(self, outputs: tuple[str, Scored], shape: str = "entities", details: bool = False) -> Any:
        return Form(shape, details).of(*outputs)


def _is_one(inputs: Any) -> bool:
    return isinstance(inputs.get("text") if isinstance(inputs, Mapping) else inputs, str)


class _SizedIterator(Iterator[list[Entity]]):
    def __init__(self, results: Iterator[list[Entity]], length: int) -> None:
        self._results, self._length = results, length

    def __next__(self) -> list[Entity]:
        return next(self._results)

    def __len__(self) -> int:
        return self._length
