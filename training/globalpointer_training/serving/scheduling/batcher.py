"""Runs the model on whatever is in the queue.

Every job gets an equal share of the model's tokens, so a long one neither holds up the others nor starves. A clock
counts the tokens that a share has come to, and a job's turn comes when the clock has caught up with what the job has
used. The short jobs of a round that have the same plan are tokenized, run and answered together.
"""

import asyncio
import math
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Lock, Thread

import numpy as np

from modeling_globalpointer.answers.backend import gains_from_pool
from modeling_globalpointer.answers.predictor import Predictor

from .jobs import Job, Work

Turn = tuple[Work, list[np.ndarray]]  # Batches that run one after another.

_TURNS_IN_A_ROUND = 4  # Of long jobs. Short ones use little of their turn, so many more fit.
_CREDIT = 1 / 32  # As a share of a full batch. A job that needs no more than this runs at once.
_SECONDS_TO_ASK_AGAIN, _SECONDS_TO_STOP = 0.003, 1.0


class Batcher:
    def __init__(self, predictor: Predictor, on_batch: Callable[[int], None]) -> None:
        self._predictor, self._plan, self._on_batch = predictor, predictor.plan(), on_batch
        self._turn_tokens = self._plan.max_tokens / _TURNS_IN_A_ROUND
        self.queue: SimpleQueue[Job | None] = SimpleQueue()
        self._thread = Thread(target=self._work, name="batcher", daemon=True)
        self._jobs: list[Job] = []
        self._ready: deque[Turn] = deque()
        self._running: set[int] = set()  # The batches' ids.
        self._planning = Lock()
        self._long_jobs = 0
        self._clock, self._is_stopped, self._has_answered = 0.0, False, False

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._is_stopped = True
        self.queue.put(None)
        self._thread.join(_SECONDS_TO_STOP)

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def _work(self) -> None:
        backend = self._predictor.backend
        with backend.pool() as pool:
            while not self._is_stopped:
                self._plan_round(wait=None)
                run = pool.map if gains_from_pool(backend, len(self._ready)) else map
                list(run(self._run_batches, range(backend.workers)))

    def is_short(self, guessed_tokens: float) -> bool:
        """Whether a job takes one turn."""
        return guessed_tokens <= self._turn_tokens

    def _run_batches(self, _: int) -> None:
        """It may run several times at once, each on a core of its own."""
        while batch := self._next_batch():
            try:
                self._run_batch(*batch)
            finally:
                self._running.remove(id(batch))

    def _run_batch(self, work: Work, batches: list[np.ndarray]) -> None:
        for rows in batches:
            if any(job.is_wanted for job in work.jobs):
                self._on_batch(len(rows))
                self._announce(work.run(self._predictor, rows))

    def _next_batch(self) -> Turn | None:
        """A core that runs out of batches begins the next round, and does not wait for the others to end this one."""
        with self._planning:
            while self._running and not self._ready and not self._is_stopped:
                self._plan_round(wait=_SECONDS_TO_ASK_AGAIN)
            if not self._ready:
                return None
            self._running.add(id(batch := self._ready.popleft()))
            return batch

    def _plan_round(self, wait: float | None) -> None:
        """`wait` is the longest to wait for a job, if there is none."""
        self._jobs = [job for job in self._jobs if job.is_wanted and job.is_due_again]
        self._long_jobs = sum(job.is_long for job in self._jobs)
        self._admit(wait=0 if self._jobs else wait)
        shares = len(self._jobs) - self._long_jobs + bool(self._long_jobs)
        tokens = sum(map(self._take_turn, self._alike(self._jobs_in_turn())))
        self._clock += tokens / max(shares, 1)
        self._has_answered = False

    def _jobs_in_turn(self) -> list[Job]:
        if not self._due_jobs() and self._has_answered:
            # Clients that were just answered may ask again at once, and would then wait behind a long job's windows.
            self._admit(wait=_SECONDS_TO_ASK_AGAIN)
        if self._jobs and not self._due_jobs():
            self._clock = min(job.due for job in self._jobs)
        jobs, room = [], float(self._plan.max_tokens)
        for job in self._due_jobs():
            if room > 0 and job.is_wanted:
                jobs.append(job)
                room -= min(job.guessed_tokens, self._turn_tokens)
        return jobs

    def _alike(self, jobs: list[Job]) -> list[list[Job]]:
        """The short jobs that can share a batch, and then each long one alone."""
        groups: list[list[Job]] = []
        for job in (job for job in jobs if not job.is_long):
            group = next((group for group in groups if (group[0].pool, group[0].plan) == (job.pool, job.plan)), None)
            if group is None:
                groups.append(group := [])
            group.append(job)
        return groups + [[job] for job in jobs if job.is_long]

    def _take_turn(self, jobs: list[Job]) -> float:
        """Make their next batches ready, the shortest first. It returns how many tokens those have."""
        try:
            work = jobs[0].work or Work.of_short(jobs)
        except BaseException as error:  # A panic in the tokenizer's Rust is no `Exception`.
            if len(jobs) > 1:
                return sum(self._take_turn([job]) for job in jobs)
            jobs[0].error = error
            self._announce(jobs)
            return 0
        self._announce([job for job in jobs if job.error])
        rows, tokens = work.turn(self._turn_tokens if jobs[0].is_long else math.inf)
        for job, own in zip(jobs, tokens, strict=True):
            self._charge(job, own)
        turns = self._predictor.batches(work.windows, rows, self._plan)
        self._ready.extend((work, batches) for batches in reversed(turns))
        return sum(tokens)

    def _admit(self, wait: float | None) -> None:
        with suppress(Empty):
            while job := self.queue.get(timeout=wait):
                self._jobs.append(job)
                self._long_jobs += job.is_long
                job.due, wait = self._clock, 0
                self._charge(job, min(job.guessed_tokens, self._turn_tokens))

    def _charge(self, job: Job, tokens: float) -> None:
        """All long jobs divide one share, or one client could take many by sending many."""
        job.due += tokens * (self._long_jobs if job.is_long else 1)

    def _due_jobs(self) -> list[Job]:
        latest = self._clock + _CREDIT * self._plan.max_tokens
        return sorted((job for job in self._jobs if job.due <= latest), key=lambda job: job.due)

    def _announce(self, jobs: list[Job]) -> None:
        """Wake the event loop once for all of them."""
        if jobs and not self._is_stopped:
            self._has_answered = True
            jobs[0].future.get_loop().call_soon_threadsafe(_resolve, [job.future for job in jobs])


def _resolve(futures: list[asyncio.Future[None]]) -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)
