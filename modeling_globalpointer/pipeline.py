"""The `Predictor` as a Transformers pipeline."""

from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
from transformers import Pipeline

from .answers.answer import Answer
from .answers.pipeline_options import PipelineOptions
from .answers.predictor import Predictor
from .answers.shapes import SHAPES, Entity, Form
from .text.options import InputError, option
from .text.pairs import Pair
from .text.words import join_words
from .torch_backend import TorchBackend
from .workarounds import PushesCode


@dataclass(frozen=True, kw_only=True)
class WordOptions(PipelineOptions):
    shape: str | None = option(None, "also an IOB2 tag for each word that was given", choices=(*SHAPES, "tags"))
    is_split_into_words: bool | None = option(None, "each text is a list of words, which no entity cuts")


class GlobalPointerPipeline(PushesCode, Pipeline):
    """Finds entities, nested ones too, in texts of any length. Options go to the constructor or to a call.

    A text gives a list of entities, and a list of texts gives a list of those. Any other iterable gives an iterator,
    which has a length if the input has one. In place of a text, a dict may hold `text` and the model's context.
    With `details=True`, a text gives a dict of its `entities` and any `confidence` and `alternatives`.
    With `is_split_into_words=True`, a text is a list of words, and `shape="tags"` gives an IOB2 tag for each.
    """

    _load_tokenizer = True
    _load_processor = _load_image_processor = _load_video_processor = _load_feature_extractor = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs.pop("local_files_only", None)  # `pipeline()` hands on this option of its own.
        super().__init__(*args, **kwargs)
        if self.tokenizer is None:
            raise ValueError("The pipeline needs the model's tokenizer.")
        self.options = WordOptions.parse({name: kwargs.get(name) for name in WordOptions.declared()})
        self.predictor = Predictor(TorchBackend(self.model), self.tokenizer, self.model.config, self.options)

    def save_pretrained(self, save_directory: Any, **kwargs: Any) -> None:
        """The model saves the pipeline's code with its own. The base class would copy this module beside it."""
        self.model.save_pretrained(save_directory, **kwargs)
        self.tokenizer.save_pretrained(save_directory, **kwargs)

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        WordOptions.parse(options)
        return {}, {}, {}

    def __call__(self, inputs: Any, batch_size: int | None = None, num_workers: Any = None, **kwargs: Any) -> Any:
        options = WordOptions.parse(kwargs | {"batch_size": batch_size})
        if getattr(self.model, "training", False):  # Leaving that mode brings the config up to date.
            self.model.eval()
        plan, form = options.plan(self.predictor, self.options)
        as_words = options.given().get("is_split_into_words", self.options.is_split_into_words)
        if form.shape == "tags" and not as_words:
            raise InputError(
                'shape="tags" gives a tag for each word. Give lists of words, and is_split_into_words=True.'
            )
        is_one = _is_one_list(inputs) if as_words else _is_one(inputs)
        items = [inputs] if is_one else self.preprocess(inputs)
        results = map(form.of, self.predictor(map(self._from_words, items) if as_words else items, plan))
        if is_one:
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

    def _from_words(self, item: Any) -> Pair:
        """A list of words, or a dict that has one under "text" beside a context or a market."""
        is_document = isinstance(item, Mapping)
        words = item.get("text") if is_document else item
        if isinstance(words, str) or not isinstance(words, Iterable) or not all(isinstance(w, str) for w in words):
            raise TypeError(f"With is_split_into_words, a text is a list of strings, not {words!r:.60}.")
        text, _, _, bounds = join_words(list(words))
        return self.predictor.pair({**item, "text": text} if is_document else text)._replace(words=bounds)

    def _forward(self, texts: Iterable[str]) -> Answer:
        return next(self.predictor(texts))

    def postprocess(self, answer: Answer, shape: str = "entities", details: bool = False) -> Any:
        return Form(shape, details).of(answer)


def _is_one(inputs: Any) -> bool:
    return isinstance(inputs.get("text") if isinstance(inputs, Mapping) else inputs, str)


def _is_one_list(inputs: Any) -> bool:
    """Of words. A plain text counts too, so that it is refused."""
    if isinstance(inputs, Mapping | str):
        return True
    return isinstance(inputs, list | tuple | np.ndarray) and len(inputs) > 0 and isinstance(inputs[0], str)


class _SizedIterator(Iterator[list[Entity]]):
    def __init__(self, results: Iterator[list[Entity]], length: int) -> None:
        self._results, self._length = results, length

    def __next__(self) -> list[Entity]:
        return next(self._results)

    def __len__(self) -> int:
        return self._length
