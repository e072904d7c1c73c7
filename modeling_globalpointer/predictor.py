"""The one engine from texts to entities. It needs only NumPy and `tokenizers`."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .backend import Backend
from .batching import Owner, batch_by_length, batch_of, read_ahead
from .options import SHARE, InputError, Options, option
from .pairs import Pair, pairs_of
from .relations import Related, links_of, relate
from .selection import OVERLAPS, select
from .settings import Settings, Threshold
from .shapes import overlap_for
from .spans import Scored, Span, sigmoid
from .windows import Window, WindowCutter

logger = logging.getLogger(__name__)

BATCH_SIZE = 64

Result = TypeVar("Result")


@dataclass(frozen=True, kw_only=True)
class PredictionOptions(Options):
    """Prediction options"""

    threshold: Threshold | None = option(None, "the score to exceed (default: the model's)", metavar="X")
    overlap: str | None = option(
        None, "nested: no entities cross; flat: none overlap (default: the model's)", choices=OVERLAPS
    )
    types: Iterable[str] | None = option(
        None, "find only these types", metavar="A,B", parse=lambda names: [name.strip() for name in names.split(",")]
    )
    relation_threshold: float | None = option(None, "a relation's score to exceed (default: the model's)", range=SHARE)
    batch_size: int | None = option(None, f"the most windows in a batch (default: {BATCH_SIZE})")
    max_batch_tokens: int | None = option(None, "the most tokens in a batch (default: as suits the device)")


class Plan(NamedTuple):
    """Options with every choice made."""

    thresholds: dict[str, float]  # No score exceeds 1, which the types that are not wanted have.
    overlap: str
    batch_size: int
    max_tokens: int
    cutter: WindowCutter
    relation_threshold: float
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
        self.cutter, self.context_key = WindowCutter(tokenizer, settings), settings.context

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
            next(
                each.relation_threshold for each in (options, own, self.settings) if each.relation_threshold is not None
            ),
        )

    def pairs(self, items: Iterable[Any]) -> Iterator[Pair]:
        """What the model reads of each text or document."""
        return pairs_of(items, self.context_key, self.cutter.template)

    def __call__(self, items: Iterable[Any], plan: Plan | None = None) -> Iterator[tuple[str, Scored]]:
        """Stream the text of each text or document with its entities, in order."""
        plan = plan or self.plan()
        so_far: list[Scored] = []
        memory = None
        windows = ((pair.text, window) for pair in self.pairs(items) for window in plan.cutter(*pair))
        for text, window, found in self._in_batches(
            windows, lambda batch: self.find(batch, plan)[0], plan, self.is_free
        ):
            if found is None:
                [found], memory = self.find([window], plan, None if window.is_first else memory)
            so_far.append(found)
            if window.is_last:
                yield text, self.merge(so_far, plan)
                so_far = []

    def merge(self, windows: Sequence[Scored], plan: Plan) -> Scored:
        """A text's entities from its windows' spans. Relations come last, so that they join only what was chosen."""
        spans = windows[0] if len(windows) == 1 else {span: score for w in windows for span, score in w.items()}
        chosen = select(spans, plan.thresholds, plan.overlap)
        if not self.settings.relation_types:
            return chosen
        links = (window.links for window in windows if isinstance(window, Related))
        return relate(chosen, links, self.settings.relation_types, plan.relation_threshold)

    def is_free(self, window: Window) -> bool:
        """Whether it may run in any batch. With memory, the windows of a long text run one after another."""
        return not self.settings.memory_layers or (window.is_first and window.is_last)

    def find(self, windows: Sequence[Window], plan: Plan, memory: Any = None) -> tuple[list[Scored], Any]:
        """Run one batch. It gives each window's spans above the thresholds, and the memory for the next."""
        batch = batch_of(windows, all_starts=bool(self.settings.relation_types))
        found = self.backend.find(batch, list(plan.thresholds.values()), memory)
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
        if found.links:
            names = self.settings.relation_labels
            for number, spans in enumerate(results):
                own = found.links.spans[:, 0] == number
                results[number] = Related(spans, links_of(found.links.spans[own, 1:], found.links.logits[own], names))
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
