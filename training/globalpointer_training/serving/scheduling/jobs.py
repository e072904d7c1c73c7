"""A request as it waits in the queue: texts that give their windows a few at a time."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from modeling_globalpointer.answers.plan import Plan
from modeling_globalpointer.text.pairs import Pair
from modeling_globalpointer.text.windows import Window

from ..limits.costs import Meter
from ..limits.refusals import Refusal

_CHARACTERS_A_TOKEN = 4
_CHARACTERS_READ_IN_A_TOKENS_TIME = 256  # A text of blanks has no tokens, and yet takes time to read.


class Job:
    """One request's texts. It is made on the event loop, and then only the batcher changes it.

    Args:
        meter: It ends the job if that grows too costly.
        pool: For vectors in place of spans: what to keep of those of a window's own tokens.
    """

    def __init__(
        self, texts: Sequence[Pair], plan: Plan, meter: Meter, pool: Callable[[np.ndarray], Any] | None = None
    ) -> None:
        self.plan, self.meter, self.pool = plan, meter, pool
        self.future: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.results: list[list[Any]] = [[] for _ in texts]  # For each window of each text.
        self.error: BaseException | None = None
        self.memory: Any = None
        self.settling = Lock()  # Its windows may be in batches that run at once, while its next ones are cut.
        self.due = 0.0  # When its next turn is, by the batcher's clock.
        self.cut_contexts = 0
        self.uncut_texts, self.pending_windows = len(texts), 0
        self.guessed_tokens = len(texts) + meter.characters / _CHARACTERS_A_TOKEN
        self.reading_cost = meter.characters / _CHARACTERS_READ_IN_A_TOKENS_TIME
        self._windows = _windows_by_length(texts, plan)

    @cached_property
    def floors(self) -> dict[str, float]:
        return self.plan.floors()

    @property
    def is_finished(self) -> bool:
        with self.settling:
            return self.error is not None or not (self.uncut_texts or self.pending_windows)

    @property
    def is_wanted(self) -> bool:
        """The future is cancelled when the client hangs up."""
        return self.error is None and not self.future.done()

    def turn(self, tokens: float) -> Iterator["Piece"]:
        """Its next windows, of about this many tokens in all. A text is tokenized only as far as that needs."""
        while tokens > 0 and self.uncut_texts:
            index, window = next(self._windows)
            self.meter.add_window()
            self.results[index].append(None)
            with self.settling:
                self.pending_windows += 1
                self.uncut_texts -= window.is_last
            self.cut_contexts += window.is_last and window.context.is_cut
            tokens -= len(window.input_ids)
            yield Piece(self, index, len(self.results[index]) - 1, window)


def _windows_by_length(texts: Sequence[Pair], plan: Plan) -> Iterator[tuple[int, Window]]:
    for index in sorted(range(len(texts)), key=lambda index: len(texts[index].text)):
        yield from ((index, window) for window in plan.cutter(texts[index].text, texts[index].context))


class Piece(NamedTuple):
    job: Job
    text: int
    place: int
    window: Window

    def settle(self, result: Any) -> None:
        job = self.job
        with job.settling:
            job.results[self.text][self.place] = result
            try:
                job.meter.add_result(self.window, result)
            except Refusal as refusal:
                job.error = refusal
            job.pending_windows -= 1
