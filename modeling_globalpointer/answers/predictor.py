"""The one engine from texts to entities. It needs only NumPy and `tokenizers`."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np

from ..text.arrays import slices_of_size
from ..text.batches import batch_by_length
from ..text.markets import counting_missing, counting_strangers
from ..text.pairs import WORD_BOUNDS, Pair, loose_name, pair_of, pairs_of, words_of
from ..text.settings import DEFAULT_THRESHOLD, Settings
from ..text.spans import sigmoid
from ..text.windows import Window, WindowCutter, Windows
from .answer import Answer, Answers, TermIds, ValueReader
from .backend import MAX_SPANS_PER_TOKEN, Backend, Found, gains_from_pool
from .candidates import CandidateSpans
from .plan import Plan, PredictionOptions
from .rules import Rules
from .shapes import overlap_for
from .steps import Selection

logger = logging.getLogger(__name__)

# A stream is read a block at a time, which is tokenized at once and sorted by length.
_BLOCK_BATCHES, _BLOCK_TEXTS, _BLOCK_CHARACTERS = 32, 4096, 500_000


@dataclass(frozen=True, eq=False)
class Predictor:
    """Cuts texts into windows, runs those through a backend in batches of like length, and selects among their spans.

    It never changes. `dataclasses.replace` gives one with other parts.

    Args:
        tokenizer: From `tokenizers`, or a fast one from Transformers.
        defaults: The options of every call that does not give its own.
        context_key: A document's key for its context, if it is not the one that the model was trained on.
        market_key: The same for its market.
        rules: This step and the next two need libraries that a checkpoint may not ask for, so they are handed in.
    """

    backend: Backend
    tokenizer: Any = field(repr=False)
    settings: Settings = field(repr=False)
    defaults: PredictionOptions = PredictionOptions()
    context_key: str | None = None
    market_key: str | None = None
    rules: Rules | None = None
    quantities: ValueReader | None = None
    terms: TermIds | None = None
    cutter: WindowCutter = field(init=False, repr=False)
    _markets: Mapping[str, str] = field(init=False, repr=False)  # The model's name for each way to write one.

    def __post_init__(self) -> None:
        markets = self.settings.markets or ()
        vars(self).update(
            _markets={loose_name(name): name for name in markets} | {name: name for name in markets},
            context_key=self.context_key or self.settings.context,
            market_key=self.market_key or self.settings.market,
            cutter=WindowCutter(self.tokenizer, self.settings),
        )

    @property
    def added_types(self) -> Sequence[str]:
        """Those that only its rules find."""
        return self.rules.added_types if self.rules else ()

    @property
    def types(self) -> list[str]:
        """The model's, and then those that its rules add."""
        return [*self.settings.labels, *self.added_types]

    def plan(self, options: PredictionOptions | None = None, shape: str = "entities") -> Plan:
        settings, own, options = self.settings, self.defaults, options or PredictionOptions()
        overlap = overlap_for(shape, options.overlap or own.overlap or settings.overlap)
        added = dict.fromkeys(self.added_types, DEFAULT_THRESHOLD)
        markets = settings.market_thresholds(own.threshold, options.threshold)
        plan = Plan(
            settings.thresholds(own.threshold, options.threshold) | added,
            overlap,
            options.batch_size or own.batch_size or self.backend.batch_size,
            options.max_batch_tokens or own.max_batch_tokens or self.backend.batch_tokens,
            self.cutter.with_words() if overlap == "cover" else self.cutter,
            next(each.relation_threshold for each in (options, own, settings) if each.relation_threshold is not None),
            {name: thresholds | added for name, thresholds in markets.items()} if added else markets,
            settings.relation_types,
            rules=self.rules,
            quantities=self.quantities,
            terms=self.terms,
            calibration=settings.calibration,
            alternatives=(own.alternatives if options.alternatives is None else options.alternatives) or 0,
        )
        if (types := own.types if options.types is None else options.types) is None:
            return plan
        return plan.without(plan.thresholds.keys() - settings.known_types(types, added))

    def faint_plan(self, faintest: float) -> Plan:
        """For all spans that it considers. Too many in a window are left out with no warning, as no entity is lost."""
        return self.plan(PredictionOptions(threshold=faintest)).bare()._replace(warns=False)

    def pair(self, item: Any) -> Pair:
        """What decides the answer to a text or a document."""
        pair = pair_of(item, self.context_key, self.market_key)
        if self._markets and (market := self._markets.get(pair.market) or self._markets.get(loose_name(pair.market))):
            pair = pair if market == pair.market else pair._replace(market=market)
        if isinstance(item, dict) and WORD_BOUNDS in item and isinstance(pair.text, str):
            pair = pair._replace(words=words_of(pair.text, item[WORD_BOUNDS]))
        return pair

    def pairs(self, items: Iterable[Any]) -> Iterator[Pair]:
        """The same for each of many. Missing contexts and unknown markets are counted in warnings at the end."""
        pairs = pairs_of(map(self.pair, items), self.context_key, self.cutter.template)
        if self._markets:
            return counting_strangers(pairs, self.market_key, self.settings.markets or {})
        return counting_missing(pairs, self.market_key) if self.rules and self.rules.markets else pairs

    def __call__(self, items: Iterable[Any], plan: Plan | None = None) -> Iterator[Answer]:
        """Stream the answer to each text or document, in order."""
        return self.answers(self.pairs(items), plan)

    def answers(self, pairs: Iterable[Pair], plan: Plan | None = None) -> Iterator[Answer]:
        plan = plan or self.plan()
        return chain.from_iterable(map(Answers.one_by_one, self.answer_blocks(in_blocks(pairs, plan), plan)))

    def answer_blocks(self, blocks: Iterable[Sequence[Pair]], plan: Plan) -> Iterator[Answers]:
        for pairs, found in self._run_ahead(iter(blocks), plan):
            yield Selection(pairs, CandidateSpans.of_all(list(chain.from_iterable(found))), plan).answers()

    def vectors(self, pairs: Iterable[Pair]) -> Iterator[tuple[int, Window, np.ndarray]]:
        """Stream each window after its text's number, with its tokens' vectors. Only a few batches' are held."""
        plan, texts_before = self.plan().bare(), 0
        for block in in_blocks(pairs, plan):
            windows = plan.cutter.cut(block)
            singles = ((texts_before + text, window) for text, own in enumerate(windows.by_text()) for window in own)
            for part in slices_of_size(windows.lengths, _BLOCK_BATCHES * plan.max_tokens):
                batches = list(chain.from_iterable(self.batches(windows, np.arange(part.start, part.stop), plan)))
                with self.backend.pool() as pool:
                    run = pool.map if gains_from_pool(self.backend, len(batches)) else map
                    encoded = chain.from_iterable(run(self.backend.vectors, map(windows.batch, batches)))
                    states = dict(zip(chain.from_iterable(batches), encoded, strict=True))
                yield from ((*next(singles), states[row]) for row in range(part.start, part.stop))
            texts_before += len(block)

    def batches(self, windows: Windows, rows: np.ndarray, plan: Plan) -> list[list[np.ndarray]]:
        """Lists of batches that must run in turn: each is one batch or, with memory, the windows of one long text.

        The longest come first. A batch ends where its padding would cost more than another call.
        """
        chains: list[list[np.ndarray]] = []
        if self.cutter.has_memory:
            is_alone = (windows.is_first & windows.is_last)[rows]
            rows, long = rows[is_alone], rows[~is_alone]
            texts = np.split(long, np.flatnonzero(np.diff(windows.text[long])) + 1)
            chains = [list(own[:, None]) for own in texts if len(own)]
        batches = batch_by_length(windows.lengths[rows], plan.batch_size, plan.max_tokens, self.backend.call_tokens)
        return chains + [[rows[batch]] for batch in batches]

    def find(self, windows: Windows, rows: np.ndarray, plan: Plan, memory: Any = None) -> tuple[CandidateSpans, Any]:
        """Run one batch. It gives the candidates, and the memory for the next window."""
        batch, floors = windows.batch(rows), list(plan.floors().values())
        found = self.backend.find(batch, floors[: len(self.settings.id2label)], memory)
        if found.dropped and plan.warns and _may_lack_entities(windows.lengths[rows], found, plan):
            logger.warning(
                f"Left out the {found.dropped:,} lowest-scoring spans of windows with many more spans than tokens. "
                "Is the model untrained, or the threshold very low?"
            )
        relations = sorted(plan.relation_types or ())
        return CandidateSpans.of_batch(found, batch, windows.text[rows], relations), found.memory

    def _find_in_turn(self, windows: Windows, plan: Plan, batches: list[np.ndarray]) -> list[CandidateSpans]:
        found, memory = [], None
        for rows in batches:
            candidates, memory = self.find(windows, rows, plan, memory)
            found.append(candidates)
        return found

    def _run_ahead(
        self, blocks: Iterator[Sequence[Pair]], plan: Plan
    ) -> Iterator[tuple[Sequence[Pair], Iterator[list[CandidateSpans]]]]:
        """While the backend works on one block, this thread finishes the one before and tokenizes the next."""
        opening, pool = list(islice(blocks, 2)), None
        running: tuple[Sequence[Pair], Iterator[list[CandidateSpans]]] | None = None
        try:
            for pairs in chain(opening, blocks):
                windows = plan.cutter.cut(pairs)
                batches = self.batches(windows, np.arange(len(windows)), plan)
                if pool is None and (len(opening) > 1 or gains_from_pool(self.backend, len(batches))):
                    pool = self.backend.pool()
                found = (pool.map if pool else map)(partial(self._find_in_turn, windows, plan), batches)
                earlier, running = running, (pairs, found)
                if earlier:
                    yield earlier
            if running:
                yield running
        finally:
            if pool:
                pool.shutdown(cancel_futures=True)


def in_blocks(pairs: Iterable[Pair], plan: Plan) -> Iterator[list[Pair]]:
    texts = max(plan.batch_size, min(_BLOCK_BATCHES * plan.batch_size, _BLOCK_TEXTS))
    block, size = list[Pair](), 0
    for pair in pairs:
        block.append(pair)
        size += len(pair.text)
        if size >= _BLOCK_CHARACTERS or len(block) == texts:
            yield block
            block, size = [], 0
    if block:
        yield block


def _may_lack_entities(lengths: np.ndarray, found: Found, plan: Plan) -> bool:
    """Whether the spans that were too many may have been above a threshold, and not only faint ones."""
    if plan.faintest == 1:
        return True
    is_entity = sigmoid(found.logits) > min(plan.bare().floors().values())
    return bool((np.bincount(found.spans[is_entity, 0], minlength=len(lengths)) >= MAX_SPANS_PER_TOKEN * lengths).any())
