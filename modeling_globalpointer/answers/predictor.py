"""The one engine from texts to entities. It needs only NumPy and `tokenizers`."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from ..text.batches import Owner, batch_by_length, batch_of, read_ahead
from ..text.markets import counting_strangers
from ..text.pairs import Pair, pair_of, pairs_of
from ..text.settings import Settings
from ..text.spans import Scored, sigmoid
from ..text.windows import Window, WindowCutter
from ..text.words import WordScores
from .answer import ValueReader, as_answer
from .backend import MAX_SPANS_PER_TOKEN, Backend, Found, deal_spans
from .covers import covers_of
from .merging import merge
from .plan import Plan, PredictionOptions
from .relations import Related, links_of
from .rules import Rules
from .shapes import overlap_for

logger = logging.getLogger(__name__)

Result = TypeVar("Result")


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
        self.context_key, self.market_key = settings.context, settings.market
        self._relation_types = settings.relation_types  # A config's attributes are too slow to read for each text.
        # These steps need other libraries than a checkpoint may ask for, so they are handed in.
        self.rules: Rules | None = None
        self.quantities: ValueReader | None = None

    def plan(self, options: PredictionOptions | None = None, shape: str = "entities") -> Plan:
        own, options = self.defaults, options or PredictionOptions()
        overlap = overlap_for(shape, options.overlap or own.overlap or self.settings.overlap)
        plan = Plan(
            self.settings.thresholds(own.threshold, options.threshold),
            overlap,
            options.batch_size or own.batch_size or self.backend.batch_size,
            options.max_batch_tokens or own.max_batch_tokens or self.backend.batch_tokens,
            self.cutter.with_words() if overlap == "cover" else self.cutter,
            next(
                each.relation_threshold for each in (options, own, self.settings) if each.relation_threshold is not None
            ),
            self.settings.market_thresholds(own.threshold, options.threshold),
            rules=self.rules,
            quantities=self.quantities,
            calibration=self.settings.calibration,
            alternatives=(own.alternatives if options.alternatives is None else options.alternatives) or 0,
        )
        if (types := own.types if options.types is None else options.types) is None:
            return plan
        return plan.without(plan.thresholds.keys() - self.settings.known_types(types))

    def pair(self, item: Any) -> Pair:
        """What decides the answer to a text or a document."""
        return pair_of(item, self.context_key, self.market_key)

    def pairs(self, items: Iterable[Any]) -> Iterator[Pair]:
        """The same for each of many. Missing contexts and unknown markets are counted in warnings at the end."""
        pairs = pairs_of(items, self.context_key, self.cutter.template, self.market_key)
        return counting_strangers(pairs, self.market_key, self.settings.markets) if self.settings.markets else pairs

    def __call__(self, items: Iterable[Any], plan: Plan | None = None) -> Iterator[tuple[str, Scored]]:
        """Stream the text of each text or document with its entities, in order."""
        return self.answers(self.pairs(items), plan)

    def answers(self, pairs: Iterable[Pair], plan: Plan | None = None) -> Iterator[tuple[str, Scored]]:
        plan = plan or self.plan()
        so_far: list[Scored] = []
        memory = None
        windows = ((pair, window) for pair in pairs for window in plan.cutter(pair.text, pair.context))
        find = partial(self.find, plan=plan)
        for pair, window, found in self._in_batches(windows, lambda batch: find(batch)[0], plan, self.is_free):
            if found is None:
                [found], memory = find([window], memory=None if window.is_first else memory)
            so_far.append(found)
            if window.is_last:
                yield pair.text, self.merge(pair, so_far, plan)
                so_far = []

    def merge(self, pair: Pair, windows: Sequence[Scored], plan: Plan) -> Scored:
        """A text's answer, from what `find` gave for its windows."""
        return merge(pair, windows, plan, self._relation_types)

    def is_free(self, window: Window) -> bool:
        """Whether it may run in any batch. With memory, the windows of a long text run one after another."""
        return not self.cutter.has_memory or (window.is_first and window.is_last)

    def find(self, windows: Sequence[Window], plan: Plan, memory: Any = None) -> tuple[list[Scored], Any]:
        """Run one batch. It gives the spans that `merge` needs of each window, and the memory for the next."""
        batch = batch_of(windows, all_starts=bool(self.settings.relation_types))
        found = self.backend.find(batch, list(plan.floors().values()), memory)
        if found.dropped and plan.warns and _may_lack_entities(windows, found, plan):
            logger.warning(
                f"Left out the {found.dropped:,} lowest-scoring spans of windows with many more spans than tokens. "
                "Is the model untrained, or the threshold very low?"
            )
        if (covers := covers_of(windows, found, plan)) is None:
            return _spans_by_window(windows, found, plan, self.settings.relation_labels), found.memory
        for number, cover in enumerate(covers if plan.rules else ()):
            cover.candidates = partial(_candidates_of, windows[number], number, found, plan)
        return [*covers], found.memory

    def vectors(self, windows: Iterable[tuple[Owner, Window]]) -> Iterator[tuple[Owner, Window, Any]]:
        """Stream windows, each beside what it belongs to, with their tokens' vectors."""
        return self._in_batches(windows, lambda batch: self.backend.vectors(batch_of(batch)), self.plan())

    def batches(self, windows: Sequence[Window], plan: Plan) -> list[list[int]]:
        """The windows' indices, the longest first. A batch ends where its padding would cost more than another call."""
        lengths = [len(window.input_ids) for window in windows]
        batches = batch_by_length(lengths, plan.batch_size, plan.max_tokens, self.backend.call_tokens)
        return [batch.tolist() for batch in batches]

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
            batches = [[wanted[i] for i in batch] for batch in self.batches([buffer[i][1] for i in wanted], plan)]
            outputs = self.backend.map(run, [[buffer[index][1] for index in batch] for batch in batches])
            results = dict(zip(chain.from_iterable(batches), chain.from_iterable(outputs), strict=True))
            yield from ((owner, window, results.pop(index, None)) for index, (owner, window) in enumerate(buffer))


def _spans_by_window(
    windows: Sequence[Window], found: Found, plan: Plan, relation_labels: Sequence[str]
) -> list[Scored]:
    """Each window's spans, with any links between them and any scores of its words."""
    by_type = np.argsort(found.spans[:, 1], kind="stable")
    results = [Scored() for _ in windows]
    deal_spans(found.spans[by_type], found.logits[by_type], list(plan.thresholds), results)
    if links := found.links:
        for number, spans in enumerate(results):
            own = links.of_window(number)
            results[number] = Related(spans, links_of(own.spans[:, 1:], own.logits, relation_labels))
    for number, window in enumerate(windows):
        if window.words and found.asked_logits is not None:
            bounds = [(window.starts[first], window.ends[last]) for first, last in window.words]
            results[number] = worded = as_answer(results[number])
            worded.words = WordScores(bounds, found.asked_logits[number, : len(bounds)])
    return results


def _candidates_of(window: Window, number: int, found: Found, plan: Plan) -> Scored:
    return _spans_by_window([window], found.of_window(number), plan, ())[0]


def _may_lack_entities(windows: Sequence[Window], found: Found, plan: Plan) -> bool:
    """Whether the spans that were too many may have been above a threshold, and not only faint ones."""
    if plan.faintest == 1:
        return True
    is_entity = sigmoid(found.logits) > min(plan.bare().floors().values())
    counts = np.bincount(found.spans[is_entity, 0], minlength=len(windows))
    return any(counts >= [MAX_SPANS_PER_TOKEN * len(window.input_ids) for window in windows])
