"""Runs the model on whatever is in the queue.

Every job gets an equal share of the model's tokens, so a long one neither holds up the others nor starves. A clock
counts the tokens that a share has come to, and a job's turn comes when the clock has caught up with what the job has
used. A round of turns is cut into batches by length.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Lock, Thread

from modeling_globalpointer.answers.predictor import Predictor

from .inference import infer
from .jobs import Job, Piece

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
        self._ready: deque[list[Piece]] = deque()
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
        while not self._is_stopped:
            self._run_round()

    def _run_round(self) -> None:
        self._plan_round(wait=None)
        list(self._predictor.backend.map(self._run_batches, range(len(self._ready))))

    def _run_batches(self, _: int) -> None:
        """The backend may call this several times at once, each on a core of its own."""
        while batch := self._next_batch():
            try:
                self._run_batch([piece for piece in batch if piece.job.is_wanted])
            finally:
                self._running.remove(id(batch))

    def _run_batch(self, batch: list[Piece]) -> None:
        if batch:
            self._on_batch(len(batch))
            infer(self._predictor, batch)
            self._announce([job for job in {piece.job for piece in batch} if job.is_finished])

    def _next_batch(self) -> list[Piece] | None:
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
        self._jobs = [job for job in self._jobs if job.is_wanted and job.uncut_texts]
        self._long_jobs = sum(map(self._is_long, self._jobs))
        self._admit(wait=0 if self._jobs else wait)
        pieces, self._has_answered = self._take_turns(), False
        shares = len(self._jobs) - self._long_jobs + bool(self._long_jobs)
        self._clock += sum(map(_length, pieces)) / max(shares, 1)
        self._ready.extend(self._batches(pieces))

    def _take_turns(self) -> list[Piece]:
        if not self._due_jobs() and self._has_answered:
            # Clients that were just answered may ask again at once, and would then wait behind a long job's windows.
            self._admit(wait=_SECONDS_TO_ASK_AGAIN)
        if self._jobs and not self._due_jobs():
            self._clock = min(job.due for job in self._jobs)
        pieces: list[Piece] = []
        room = self._plan.max_tokens
        for job in self._due_jobs():
            if room <= 0:
                break
            turn = self._turn(job)
            pieces += turn
            room -= sum(map(_length, turn))
        return pieces

    def _admit(self, wait: float | None) -> None:
        with suppress(Empty):
            while job := self.queue.get(timeout=wait):
                self._jobs.append(job)
                self._long_jobs += self._is_long(job)
                job.due, wait = self._clock, 0
                self._charge(job, job.reading_cost + min(job.guessed_tokens, self._turn_tokens))

    def _is_long(self, job: Job) -> bool:
        return job.reading_cost + job.guessed_tokens > self._turn_tokens

    def _charge(self, job: Job, tokens: float) -> None:
        """All long jobs divide one share, or one client could take many by sending many."""
        job.due += tokens * (self._long_jobs if self._is_long(job) else 1)

    def _due_jobs(self) -> list[Job]:
        latest = self._clock + _CREDIT * self._plan.max_tokens
        return sorted((job for job in self._jobs if job.due <= latest), key=lambda job: job.due)

    def _turn(self, job: Job) -> list[Piece]:
        try:
            turn = list(job.turn(self._turn_tokens)) if job.is_wanted else []
        except BaseException as error:  # A panic in the tokenizer's Rust is no `Exception`.
            job.error = error
            self._announce([job])
            return []
        self._charge(job, sum(map(_length, turn)))
        return turn

    def _announce(self, jobs: list[Job]) -> None:
        """Wake the event loop once for all of them."""
        if jobs and not self._is_stopped:
            self._has_answered = True
            jobs[0].future.get_loop().call_soon_threadsafe(_resolve, [job.future for job in jobs])

    def _batches(self, pieces: list[Piece]) -> Iterator[list[Piece]]:
        """The shortest first. Windows that carry memory run last, alone and in order."""
        free = [piece for piece in pieces if self._predictor.is_free(piece.window)]
        for wants_spans in (True, False):
            alike = [piece for piece in free if (piece.job.pool is None) == wants_spans]
            for batch in reversed(self._predictor.batches([piece.window for piece in alike], self._plan)):
                yield [alike[index] for index in batch]
        yield from ([piece] for piece in pieces if not self._predictor.is_free(piece.window))


def _length(piece: Piece) -> int:
    return len(piece.window.input_ids)


def _resolve(futures: list[asyncio.Future[None]]) -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)
