"""The one engine from texts to entities. It needs only NumPy and `tokenizers`."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .backend import Backend
from .batching import Owner, batch_by_length, batch_of, read_ahead
from .options import InputError, Options, option
from .selection import OVERLAPS, select
from .settings import Settings, Threshold
from .shapes import overlap_for
from .spans import Scored, Span
from .windows import Window, WindowCutter

logger = logging.getLogger(__name__)

BATCH_SIZE = 64

Result = TypeVar("Result")


@dataclass(kw_only=True)
class PredictionOptions(Options):
    """Prediction"""

    threshold: Threshold | None = option(None, "the score to exceed (default: the model's)", metavar="X")
    overlap: str | None = option(
        None, "nested: no entities cross; flat: none overlap (default: the model's)", choices=OVERLAPS
    )
    types: Iterable[str] | None = option(
        None, "find only these types", metavar="A,B", parse=lambda names: [name.strip() for name in names.split(",")]
    )
    batch_size: int | None = option(None, f"the most windows in a batch (default: {BATCH_SIZE})")
    max_batch_tokens: int | None = option(None, "the most tokens in a batch (default: as suits the device)")


class Plan(NamedTuple):
    """Options with every choice made."""

    thresholds: dict[str, float]  # No score exceeds 1, which the types that are not wanted have.
    overlap: str
    batch_size: int
    max_tokens: int
    cutter: WindowCutter
    warns: bool = True  # Of spans that were left out for being too many.


class Predictor:
    """Cuts texts into windows, runs those through a backend in batches of like length, and selects among their spans.

    Args:
        tokenizer: From `tokenizers`, or a fast one from Transformers.
        defaults: The options of every call that does not give its own.
    """

    def __init__(
        self, backend: Backend, tokenizer: Any, settings: Settings, defaults: PredictionOptions | None = None
    ) -> None:
        self.backend, self.settings, self.defaults = backend, settings, defaults or PredictionOptions()
        self.cutter = WindowCutter(tokenizer, settings)

    def plan(self, options: PredictionOptions | None = None, shape: str = "entities") -> Plan:
        own, options = self.defaults, options or PredictionOptions()
        thresholds = self.settings.thresholds(own.threshold, options.threshold)
        if (types := own.types if options.types is None else options.types) is not None:
            wanted = {types} if isinstance(types, str) else set(types)
            if unknown := sorted(wanted - thresholds.keys()):
                raise InputError(f"The model has no type {unknown[0]!r}. Its types are {list(thresholds)!r:.500}.")
            thresholds = {label: value if label in wanted else 1 for label, value in thresholds.items()}
        return Plan(
            thresholds,
            overlap_for(shape, options.overlap or own.overlap or self.settings.overlap),
            options.batch_size or own.batch_size or BATCH_SIZE,
            options.max_batch_tokens or own.max_batch_tokens or self.backend.batch_tokens,
            self.cutter,
        )

    def __call__(self, texts: Iterable[str], plan: Plan | None = None) -> Iterator[tuple[str, Scored]]:
        """Stream each text with its entities, in order."""
        plan = plan or self.plan()
        spans: Scored = {}
        memory = None
        windows = ((text, window) for text in _checked(texts) for window in plan.cutter(text))
        for text, window, found in self._in_batches(
            windows, lambda batch: self.find(batch, plan)[0], plan, self.is_free
        ):
            if found is None:
                [found], memory = self.find([window], plan, None if window.is_first else memory)
            spans |= found
            if window.is_last:
                yield text, select(spans, plan.thresholds, plan.overlap)
                spans = {}

    def is_free(self, window: Window) -> bool:
        """Whether it may run in any batch. With memory, the windows of a long text run one after another."""
        return not self.settings.memory_layers or (window.is_first and window.is_last)

    def find(self, windows: Sequence[Window], plan: Plan, memory: Any = None) -> tuple[list[Scored], Any]:
        """Run one batch. It gives each window's spans above the thresholds, and the memory for the next."""
        found = self.backend.find(batch_of(windows), list(plan.thresholds.values()), memory)
        if found.dropped and plan.warns:
            logger.warning(
                f"Left out the {found.dropped:,} lowest-scoring spans of windows with many more spans than tokens. "
                "Is the model untrained, or the threshold very low?"
            )
        by_type = np.argsort(found.spans[:, 1], kind="stable")
        labels, results = list(plan.thresholds), [Scored() for _ in windows]
        rows, scores = found.spans[by_type].tolist(), sigmoid(found.logits[by_type]).tolist()
        for (window, kind, start, end), score in zip(rows, scores, strict=True):
            results[window][Span(start, end, labels[kind])] = score
        return results, found.memory

    def vectors(self, windows: Iterable[tuple[Owner, Window]]) -> Iterator[tuple[Owner, Window, Any]]:
        """Stream windows, each beside what it belongs to, with their tokens' vectors."""
        return self._in_batches(windows, lambda batch: self.backend.vectors(batch_of(batch)), self.plan())

    def _in_batches(
        self,
        windows: Iterable[tuple[Owner, Window]],
        run: Callable[[list[Window]], Iterable[Result]],
        plan: Plan,
        is_wanted: Callable[[Window], bool] = bool,
    ) -> Iterator[tuple[Owner, Window, Result | None]]:
        """Run the wanted windows sorted by length, and yield all in their own order."""
        for buffer in read_ahead(windows, plan.batch_size, plan.max_tokens):
            wanted = [index for index, (_, window) in enumerate(buffer) if is_wanted(window)]
            lengths = [len(buffer[index][1].input_ids) for index in wanted]
            batches = [
                [wanted[i] for i in b.tolist()] for b in batch_by_length(lengths, plan.batch_size, plan.max_tokens)
            ]
            outputs = self.backend.map(run, [[buffer[index][1] for index in batch] for batch in batches])
            results = dict(zip(chain.from_iterable(batches), chain.from_iterable(outputs), strict=True))
            yield from ((owner, window, results.pop(index, None)) for index, (owner, window) in enumerate(buffer))


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))


def _checked(texts: Iterable[Any]) -> Iterator[str]:
    for position, text in enumerate(texts):
        if not isinstance(text, str):
            hint = ' Give "" for a missing text, as fillna("") does.' * (text is None or isinstance(text, float))
            raise TypeError(f"The model takes texts, but the item at position {position} is {text!r:.60}.{hint}")
        yield text
