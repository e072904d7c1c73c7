"""A model behind its queue."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

import numpy as np

from modeling_globalpointer.answers.answer import Answer
from modeling_globalpointer.answers.pipeline_options import PipelineOptions
from modeling_globalpointer.answers.plan import Plan
from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.answers.shapes import Form
from modeling_globalpointer.text.pairs import Pair
from modeling_globalpointer.text.spans import Scored

from ..core.errors import InputError
from ..runtime.rules.catalogue import Catalogue
from .limits.admission import Admission, Reservation
from .limits.costs import Meter, count_flood, count_tokens, count_windows, may_flood, may_have_too_many_windows
from .limits.refusals import Refusal
from .metrics import Metrics
from .options import Limits
from .rule_watcher import RuleWatcher
from .scheduling.background import BackgroundWorker
from .scheduling.batcher import Batcher
from .scheduling.jobs import Job
from .versions import digest

_FEW_SPANS = 200  # Selecting among more would keep the event loop from other requests.
_PLAIN = Form()


class Service:
    """All that the routes call.

    Args:
        version: It changes when the answers may.
        has_head: False for a bare encoder.
        catalogue: It gives the entities their ids.
        watcher: It keeps the predictor's rules in step with their file.
    """

    def __init__(
        self,
        predictor: Predictor,
        limits: Limits,
        name: str,
        version: str,
        has_head: bool = True,
        catalogue: Catalogue | None = None,
        watcher: RuleWatcher | None = None,
    ) -> None:
        self.predictor, self.limits, self.catalogue = predictor, limits, catalogue
        self.name, self._first_version, self.has_head, self.watcher = name, version, has_head, watcher
        self._follow_rules()
        self.waiting, self.metrics, self.admission = 0, Metrics(self.plan.calibration), Admission(limits)
        self.metrics.queue_size.set_function(lambda: self.waiting)
        self.batcher = Batcher(predictor, self.metrics.batch_size.observe)
        self.background = BackgroundWorker(lambda: self.admission.short_requests)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self.batcher.start()
        self.background.start()
        watching = self.watcher and asyncio.create_task(self.watcher.watch(self._follow_rules))
        yield
        if watching:
            watching.cancel()
        await asyncio.sleep(0)  # Requests that were cancelled for lack of time say so first.
        self.background.stop()
        self.batcher.stop()

    def _follow_rules(self) -> None:
        self.plan, _ = PipelineOptions().plan(self.predictor)
        self.version = digest(self._first_version, self.watcher.rules()) if self.watcher else self._first_version

    def report(self, refusal: Refusal, refused: str) -> None:
        self.metrics.failures.labels(refusal.error_type).inc()
        refusal.log(refused)
        refusal.__traceback__ = None  # It is in a cycle with the whole request, which would stay in memory for long.

    async def entities(self, texts: Sequence[Pair], plan: Plan, form: Form = _PLAIN) -> list[Any]:
        def finish(pair: Pair, windows: list[Scored]) -> Any:
            if isinstance(answer := self.predictor.merge(pair, windows, plan), Answer):
                self.metrics.observe(pair, answer)
            reply = form.of(pair.text, answer)
            if self.catalogue:
                self.catalogue.add_ids(reply["entities"] if form.details else reply, "word", "entity_group")
            return reply

        with Reservation(self.admission) as reservation:
            found = await self._run(texts, plan, reservation)
            answers = map(finish, texts, found)
            if sum(len(window) for windows in found for window in windows) * (1 + plan.alternatives) > _FEW_SPANS:
                return await self.background.collect(answers, len(texts))
            return await asyncio.to_thread(lambda: list(answers)) if self.catalogue else list(answers)

    async def text_vectors(self, texts: Sequence[Pair]) -> tuple[list[np.ndarray], int]:
        """The mean of each text's token vectors, and the number of tokens in all."""
        with Reservation(self.admission) as reservation:
            found = await self._run(texts, self.plan, reservation, lambda states: (states.sum(0), len(states)))
        counts = [sum(count for _, count in windows) for windows in found]
        sums = [np.sum([total for total, _ in windows], axis=0) for windows in found]
        return [total / count for total, count in zip(sums, counts, strict=True)], sum(counts)

    async def token_vectors(self, texts: Sequence[Pair]) -> list[np.ndarray]:
        await self.background.collect(count_tokens(texts, self.plan.cutter, self.limits))
        with Reservation(self.admission) as reservation:
            return [np.concatenate(windows) for windows in await self._run(texts, self.plan, reservation, np.copy)]

    async def _run(
        self, texts: Sequence[Pair], plan: Plan, reservation: Reservation, pool: Callable[..., Any] | None = None
    ) -> list[list[Any]]:
        if not texts:
            return []
        if may_have_too_many_windows(texts, plan.cutter, self.plan.cutter, self.limits):
            await self.background.collect(count_windows(texts, plan.cutter, self.plan.cutter, self.limits))
        if pool is None and may_flood(texts, plan, self.limits):  # In a full queue, it would wait long for its refusal.
            await self.background.collect(count_flood(texts, plan, self.limits))
        self.batcher.queue.put(job := Job(texts, plan, Meter(texts, self.limits, reservation), pool))
        self.waiting += 1
        try:
            await job.future
        finally:
            self.waiting -= 1
        if job.error:
            raise _model_failure(job.error)
        if self.predictor.context_key:
            self.metrics.contexts.labels("missing").inc(sum(not pair.context for pair in texts))
            self.metrics.contexts.labels("cut").inc(job.cut_contexts)
        if (markets := self.predictor.settings.markets) and pool is None:
            for pair in texts:
                if pair.market not in markets:
                    self.metrics.markets.labels("unknown" if pair.market else "missing").inc()
        return job.results


def _model_failure(error: BaseException) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, InputError):
        return Refusal(422, "The model cannot answer this kind of request.", str(error))
    return Refusal(424, f"The model failed with {type(error).__name__}.", str(error))
