"""A model behind its queue."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

import numpy as np

from modeling_globalpointer.answers.answer import Answer
from modeling_globalpointer.answers.candidates import CandidateSpans
from modeling_globalpointer.answers.pipeline_options import PipelineOptions
from modeling_globalpointer.answers.plan import Plan
from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.answers.shapes import Form
from modeling_globalpointer.answers.steps import Selection
from modeling_globalpointer.text.arrays import joined, slices_of_size
from modeling_globalpointer.text.pairs import Pair
from modeling_globalpointer.text.tokens import CHUNK_CHARACTERS, Tokens
from modeling_globalpointer.text.windows import Windows

from ..core.errors import InputError
from .limits.admission import Admission, Reservation
from .limits.costs import Meter, check_search, check_stride, check_token_vectors, check_windows, search_steps
from .limits.refusals import Refusal
from .metrics import Metrics
from .options import Limits
from .rule_watcher import RuleWatcher
from .scheduling.background import BackgroundWorker
from .scheduling.batcher import Batcher
from .scheduling.jobs import FEW_STEPS, Job, Pool, guessed_tokens
from .versions import digest

_FEW_ENTITIES = 200  # Shaping more would keep the event loop from other requests.
_PLAIN = Form()


class Service:
    """All that the routes call.

    Args:
        version: It changes when the answers may.
        has_head: False for a bare encoder.
        watcher: It keeps the predictor's rules in step with their file.
    """

    def __init__(
        self,
        predictor: Predictor,
        limits: Limits,
        name: str,
        version: str,
        has_head: bool = True,
        watcher: RuleWatcher | None = None,
    ) -> None:
        self.predictor, self.limits = predictor, limits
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
        self.predictor = self.watcher.predictor if self.watcher else self.predictor
        self.plan, _ = PipelineOptions().plan(self.predictor)
        self.version = digest(self._first_version, self.watcher.rules()) if self.watcher else self._first_version

    def report(self, refusal: Refusal, refused: str) -> None:
        self.metrics.failures.labels(refusal.error_type).inc()
        refusal.log(refused)
        refusal.__traceback__ = None  # It is in a cycle with the whole request, which would stay in memory for long.

    async def entities(self, texts: Sequence[Pair], plan: Plan, form: Form = _PLAIN) -> list[Any]:
        def reply_to(answer: Answer) -> Any:
            self.metrics.observe(answer)
            return form.of(answer)

        with Reservation(self.admission) as reservation:
            job = await self._run(texts, plan, reservation)
            replies = map(reply_to, _chosen_in_steps(job) if job.answers is None else job.answers)
            if job.answers is None or sum([len(answer.spans) for answer in job.answers]) > _FEW_ENTITIES:
                return await self.background.collect(replies, len(texts))
            return list(replies)

    async def text_vectors(self, texts: Sequence[Pair]) -> tuple[list[np.ndarray], int]:
        """The mean of each text's token vectors, and the number of tokens in all."""
        with Reservation(self.admission) as reservation:
            job = await self._run(texts, self.plan, reservation, _sum_and_count)
        sums = [np.sum(windows, axis=0) for windows in job.vectors]
        return [total[:-1] / total[-1] for total in sums], sum(int(total[-1]) for total in sums)

    async def token_vectors(self, texts: Sequence[Pair]) -> list[np.ndarray]:
        with Reservation(self.admission) as reservation:
            job = await self._run(texts, self.plan, reservation, np.copy)
            return [np.concatenate(windows) for windows in job.vectors]

    def _cut_in_steps(self, texts: Sequence[Pair], plan: Plan) -> Iterator[Windows | None]:
        """The last step gives the windows. Too many are refused before the rest is tokenized."""
        cutter, parts, sizes = plan.cutter, list[Tokens](), np.zeros(len(texts), np.int64)
        for part in cutter.aligner.in_steps([pair.text for pair in texts], CHUNK_CHARACTERS):
            parts.append(part)
            sizes += np.bincount(part.text, minlength=len(texts))
            count = int(cutter.count_windows(sizes).sum())
            check_stride(count - len(texts), cutter.step, self.plan.cutter.step)
            check_windows(count, self.limits)
            yield None
        yield cutter.cut(texts, joined(parts))

    async def _run(self, texts: Sequence[Pair], plan: Plan, reservation: Reservation, pool: Pool | None = None) -> Job:
        meter, windows = Meter(self.limits, reservation), None
        is_usual = pool is not np.copy and plan.cutter.step == self.plan.cutter.step
        if texts and not (is_usual and self.batcher.is_short(guessed_tokens(texts))):
            *_, windows = await self.background.collect(self._cut_in_steps(texts, plan))
            assert windows is not None
            if pool is np.copy:
                check_token_vectors(int(np.diff(windows.owned_tokens).sum()), self.limits)
            meter.hold(windows.tokens.nbytes)
        job = Job(texts, plan, meter, pool, windows)
        if not texts:
            return job
        self.batcher.queue.put(job)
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
        return job


def _chosen_in_steps(job: Job) -> Iterator[Answer]:
    """A few texts at a time, so that other requests get their turns in between."""
    candidates, texts = CandidateSpans.of_all(job.candidates), len(job.pairs)
    check_search(steps := search_steps(candidates.spans, texts, job.plan))
    for part in slices_of_size(steps + np.bincount(candidates.spans.text, minlength=texts), FEW_STEPS):
        answers = Selection(job.pairs[part], candidates.of_texts(part), job.plan).answers()
        job.meter.add_entities(answers.entities)
        yield from answers.one_by_one()


def _sum_and_count(vectors: np.ndarray) -> np.ndarray:
    return np.append(vectors.sum(0), np.float32(len(vectors)))


def _model_failure(error: BaseException) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, InputError):
        return Refusal(422, "The model cannot answer this kind of request.", str(error))
    return Refusal(424, f"The model failed with {type(error).__name__}.", str(error))
