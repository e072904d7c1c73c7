"""The pipeline, from texts to entities.

Under the task "ner", a checkpoint's own copy of this file runs against whichever model class is installed.
So it reads only the config's documented fields and calls only the public `forward`.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor
from transformers import Pipeline
from transformers.utils import logging

from .batching import batch_by_length, batch_limits, model_inputs, read_ahead
from .configuration import threshold_per_type
from .selection import Span, check_overlap, select
from .shapes import Entity, as_segments, as_tree, overlap_for
from .spans import PADDING
from .windows import Window, WindowCutter

logger = logging.get_logger(__name__)


class GlobalPointerPipeline(Pipeline):
    """Finds entities, nested ones too, in texts of any length.

    A text gives a list of entities, a list of texts gives a list of those, and any other iterable gives an iterator.
    These options go to the constructor or to a call:

    Args:
        threshold: Replaces the config's.
        overlap: Replaces the config's.
        types: The names of the only types to find.
        shape: "entities"; "segments", flat entities and the unlabelled pieces between them, which join to the text;
            or "tree", the outermost entities, each with its `children`.
        batch_size: The most windows in a batch.
        max_batch_tokens: The most tokens in a batch, padding included.
        aggregation_strategy: Accepted for the sake of code written for the stock pipeline. Entities are always whole.
    """

    _load_tokenizer = True
    _load_processor = _load_image_processor = _load_video_processor = _load_feature_extractor = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs.pop("local_files_only", None)  # `pipeline()` hands on this option of its own.
        super().__init__(*args, **kwargs)
        if self.tokenizer is None:
            raise ValueError("The pipeline needs the model's tokenizer.")
        self._cutter = WindowCutter(self.tokenizer, self.model.config)

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        options.pop("aggregation_strategy", None)
        if unknown := options.keys() - {"threshold", "types", "overlap", "shape", "max_batch_tokens"}:
            raise TypeError(f"The pipeline has no option {', '.join(sorted(unknown))}.")
        return {}, {name: value for name, value in options.items() if value is not None}, {}

    def __call__(
        self, inputs: str | Iterable[str], batch_size: int | None = None, num_workers: int | None = None, **kwargs: Any
    ) -> Any:
        if isinstance(inputs, Mapping | bytes) or not isinstance(inputs, Iterable):
            raise TypeError(f"The pipeline takes a text or texts, not {type(inputs).__name__}.")
        options = self._forward_params | self._sanitize_parameters(**kwargs)[1]
        thresholds, shape = self._thresholds(options), options.get("shape", "entities")
        overlap = overlap_for(shape, check_overlap(options.get("overlap", self.model.config.overlap)))
        limits = batch_limits(self.device, batch_size or self._batch_size, options.get("max_batch_tokens"))

        stream = self._stream([inputs] if isinstance(inputs, str) else inputs, thresholds, *limits)
        results = (self.postprocess((text, select(spans, thresholds, overlap)), shape) for text, spans in stream)
        if isinstance(inputs, str):
            return next(results)
        return list(results) if isinstance(inputs, list | tuple) else results

    def _thresholds(self, options: dict[str, Any]) -> list[float]:
        config, types = self.model.config, options.get("types")
        thresholds = threshold_per_type(options.get("threshold", config.threshold), config.id2label)
        if types is None:
            return thresholds
        wanted = {types} if isinstance(types, str) else set(types)
        if unknown := sorted(wanted - config.label2id.keys()):
            raise ValueError(f"The model has no type {unknown[0]!r}. Its types are {list(config.label2id)!r:.500}.")
        return [threshold if config.id2label[kind] in wanted else 1 for kind, threshold in enumerate(thresholds)]

    def _stream(
        self, texts: Iterable[str], thresholds: list[float], batch_size: int, max_tokens: int
    ) -> Iterator[tuple[str, list[Span]]]:
        """Each text with the spans of all its windows."""
        spans: list[Span] = []
        memory, has_memory = None, self.model.config.memory_layers > 0
        stream = ((text, window) for text in texts for window in self.preprocess(text))
        for buffer in read_ahead(stream, batch_size, max_tokens):
            # With memory, the windows of a long text run one after another. All others run in batches.
            free = [index for index, (_, w) in enumerate(buffer) if not has_memory or (w.is_first and w.is_last)]
            found: dict[int, list[Span]] = {}
            for batch in batch_by_length([len(buffer[index][1].input_ids) for index in free], batch_size, max_tokens):
                indices = [free[place] for place in batch]
                rows, _ = self._find([buffer[index][1] for index in indices], thresholds)
                found.update(zip(indices, rows, strict=True))
            for index, (text, window) in enumerate(buffer):
                if index not in found:
                    [found[index]], memory = self._find([window], thresholds, None if window.is_first else memory)
                spans += found[index]
                if window.is_last:
                    yield text, spans
                    spans = []

    def _find(self, windows: list[Window], threshold: Any, memory: Any = None) -> tuple[list[list[Span]], Any]:
        inputs = model_inputs(windows, self.tokenizer.pad_token_id) | {"memory": memory}
        outputs = self.forward(inputs, threshold=threshold)
        if dropped := int(outputs["dropped_spans"].sum()):
            logger.warning(
                f"Left out the {dropped:,} lowest-scoring spans of windows with many more spans than tokens. "
                "Is the model untrained, or the threshold very low?"
            )
        rows = [
            [(kind, start, end, score) for (kind, start, end), score in zip(*row, strict=True) if kind != PADDING]
            for row in zip(outputs["spans"].tolist(), outputs["span_logits"].double().sigmoid().tolist(), strict=True)
        ]
        return rows, outputs.get("memory")

    def get_inference_context(self) -> Any:
        return torch.inference_mode

    def preprocess(self, text: str) -> Iterator[Window]:
        if not isinstance(text, str):
            raise TypeError(f"The pipeline takes texts, but got {type(text).__name__}: {text!r:.60}")
        return self._cutter(text)

    def _forward(self, inputs: dict[str, Tensor], threshold: Any = None) -> dict[str, Tensor]:
        if self.model.training:  # As it is after `Trainer.train()`.
            self.model.eval()
        return dict(self.model(**inputs, threshold=threshold, output_logits=False))

    def postprocess(self, outputs: tuple[str, list[Span]], shape: str = "entities") -> list[Entity]:
        (text, spans), id2label = outputs, self.model.config.id2label
        entities = [
            {"entity_group": id2label[kind], "score": score, "word": text[start:end], "start": start, "end": end}
            for kind, start, end, score in sorted(spans, key=lambda span: (span[1], -span[2], span[0]))
        ]
        if shape == "segments":
            return as_segments(text, entities)
        return as_tree(entities) if shape == "tree" else entities
