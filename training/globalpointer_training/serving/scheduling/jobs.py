"""A request as it waits in the queue, and the windows on which the model works for it."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate
from threading import Lock
from typing import Any

import numpy as np

from modeling_globalpointer.answers.answer import Answer
from modeling_globalpointer.answers.candidates import CandidateSpans
from modeling_globalpointer.answers.plan import Plan
from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.answers.steps import Selection
from modeling_globalpointer.text.pairs import Pair
from modeling_globalpointer.text.windows import Windows

from ..limits.costs import Meter, check_windows, search_steps
from ..limits.refusals import Refusal

FEW_STEPS = 5000  # Of selection. They take a few milliseconds.

_CHARACTERS_A_TOKEN = 4

Pool = Callable[[np.ndarray], np.ndarray]


def guessed_tokens(pairs: Sequence[Pair]) -> float:
    return len(pairs) + sum([len(pair.text) + len(pair.context) for pair in pairs]) / _CHARACTERS_A_TOKEN


class Job:
    """One request's texts. It is made on the event loop, and then only the batcher changes it.

    Args:
        meter: It ends the job if that grows too costly.
        pool: For vectors in place of entities: what to keep of those of a window's own tokens.
        windows: Those of a long job, which takes several turns. A short one is cut with others, and runs in one.
    """

    def __init__(
        self, pairs: Sequence[Pair], plan: Plan, meter: Meter, pool: Pool | None, windows: Windows | None
    ) -> None:
        self.pairs, self.plan, self.meter, self.pool = pairs, plan, meter, pool
        self.future: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.is_long, self.is_due_again, self.guessed_tokens = windows is not None, True, guessed_tokens(pairs)
        self.work = None if windows is None else Work([self], windows)
        self.due = 0.0  # When its next turn is, by the batcher's clock.
        self.error: BaseException | None = None
        self.cut_contexts = 0
        # One of these is its result. Candidates are handed back where choosing among them would hold up the model.
        self.answers: list[Answer] | None = None
        self.candidates: list[CandidateSpans] = []
        self.vectors: list[list[np.ndarray]] = []  # For each window of each text.

    @property
    def is_wanted(self) -> bool:
        """The future is cancelled when the client hangs up."""
        return self.error is None and not self.future.done()


class Work:
    """The windows of one long job, or of several short ones with the same plan, and what is found in them."""

    def __init__(self, jobs: list[Job], windows: Windows) -> None:
        self.jobs, self.windows, self.plan, self._pool = jobs, windows, jobs[0].plan, jobs[0].pool
        bounds = list(accumulate([len(job.pairs) for job in jobs], initial=0))
        self._texts = list(map(slice, bounds, bounds[1:]))
        self._owners = np.searchsorted(bounds, windows.text, "right") - 1  # Each window's job.
        self._pending, self._settling = len(windows), Lock()
        self._memory: dict[int, Any] = {}  # What each window takes from the one before.
        self._candidates: list[CandidateSpans] = []
        self._vectors: dict[int, np.ndarray] = {}
        # The windows that have had no turn, the shortest text's first.
        self.waiting = np.bincount(windows.text, windows.lengths)[windows.text].argsort(kind="stable")

    @classmethod
    def of_short(cls, jobs: list[Job]) -> "Work":
        work = cls(jobs, jobs[0].plan.cutter.cut([pair for job in jobs for pair in job.pairs]))
        for job, count in zip(jobs, np.bincount(work._owners).tolist(), strict=True):
            try:
                check_windows(count, job.meter.limits)
            except Refusal as refusal:
                job.error = refusal
        return work

    def turn(self, tokens: float) -> tuple[np.ndarray, list[float]]:
        """Its next windows, of about this many tokens in all, and how many of those are each job's."""
        lengths = self.windows.lengths[self.waiting]
        count = int(lengths.cumsum().searchsorted(tokens)) + 1
        rows, self.waiting = self.waiting[:count], self.waiting[count:]
        for job in self.jobs:
            job.is_due_again = bool(len(self.waiting))
        return rows, np.bincount(self._owners[rows], lengths[:count], len(self.jobs)).tolist()

    def run(self, predictor: Predictor, rows: np.ndarray) -> list[Job]:
        """Run one batch, and return the jobs that this has ended. Other batches may run at the same time."""
        self._run_or_blame(predictor, rows)
        with self._settling:
            self._pending -= len(rows)
            if self._pending:
                return [job for job in self.jobs if job.error]
        self._hand_out()
        return self.jobs

    def _run_or_blame(self, predictor: Predictor, rows: np.ndarray) -> None:
        try:
            (self._find if self._pool is None else self._encode)(predictor, rows)
        except Exception as error:
            if len(rows) == 1 or len(self.jobs) == 1:
                self.jobs[self._owners[rows[0]]].error = error
            else:  # Only the one at fault should fail.
                for row in rows[:, None]:
                    self._run_or_blame(predictor, row)

    def _find(self, predictor: Predictor, rows: np.ndarray) -> None:
        found, memory = predictor.find(self.windows, rows, self.plan, self._memory.pop(int(rows[0]), None))
        if memory is not None and not self.windows.is_last[rows[0]]:
            self._memory[int(rows[0]) + 1] = memory
        with self._settling:
            self._candidates.append(found)
            if self.jobs[0].is_long:
                self.jobs[0].meter.add_candidates(found, self.plan)

    def _encode(self, predictor: Predictor, rows: np.ndarray) -> None:
        for row, states in zip(rows.tolist(), predictor.backend.vectors(self.windows.batch(rows)), strict=True):
            self._vectors[row] = kept = self._pool(states[slice(*self.windows.owned_tokens[row])])  # type: ignore[misc]
            if self.jobs[0].is_long:
                with self._settling:
                    self.jobs[0].meter.hold(kept.nbytes)

    def _hand_out(self) -> None:
        for job, texts in zip(self.jobs, self._texts, strict=True):
            job.cut_contexts, job.work = sum(context.is_cut for context in self.windows.contexts[texts]), None
        if self._pool:
            per_text: list[list[Any]] = [[] for _ in self.windows.pairs]
            for row, text in enumerate(self.windows.text.tolist()):
                per_text[text].append(self._vectors.get(row))
            for job, texts in zip(self.jobs, self._texts, strict=True):
                job.vectors = per_text[texts]
        elif self.jobs[0].is_long:
            self.jobs[0].candidates = self._candidates
        else:
            self._answer_short(CandidateSpans.of_all(self._candidates))

    def _answer_short(self, candidates: CandidateSpans) -> None:
        pairs, answers = self.windows.pairs, None
        if search_steps(candidates.spans, len(pairs), self.plan).sum() <= FEW_STEPS:
            with suppress(Exception):  # It comes again for the job at fault, once each chooses on its own.
                answers = Selection(pairs, candidates, self.plan).answers().one_by_one()
        for job, texts in zip(self.jobs, self._texts, strict=True):
            if answers is None:
                job.candidates = [candidates.of_texts(texts)]
            else:
                job.answers = answers[texts]
