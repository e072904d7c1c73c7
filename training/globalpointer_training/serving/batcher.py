"""The one thread that runs the model. It takes whatever is in the queue, and never waits for more.

Jobs take turns, so a long one neither holds up the others nor starves. A round of turns is cut into batches by length.
"""

import asyncio
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from threading import Thread

from modeling_globalpointer.predictor import Predictor

from .inference import infer
from .jobs import Job, Piece

_TURNS_IN_A_ROUND = 4  # Of long jobs. Short ones use little of their turn, so many more fit.
_MAX_PADDING = 1 / 32  # As a share of a full batch. More would cost more than another call of the model.


class Batcher:
    def __init__(self, predictor: Predictor, on_batch: Callable[[int], None]) -> None:
        self._predictor, self._plan, self._on_batch = predictor, predictor.plan(), on_batch
        self.queue: SimpleQueue[Job | None] = SimpleQueue()
        self._thread = Thread(target=self._work, name="batcher", daemon=True)
        self._is_stopped = False

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._is_stopped = True
        self.queue.put(None)
        self._thread.join()

    def _work(self) -> None:
        while not self._is_stopped:
            self._run_round()

    def _run_round(self) -> None:
        jobs, pieces = self._take_turns()
        for batch in self._batches(pieces):
            if batch := [piece for piece in batch if piece.job.is_wanted]:
                self._on_batch(len(batch))
                infer(self._predictor, batch)
                _announce([job for job in {piece.job for piece in batch} if job.is_finished])
        for job in jobs:
            if job.is_wanted and job.uncut_texts:
                self.queue.put(job)

    def _take_turns(self) -> tuple[list[Job], list[Piece]]:
        jobs: list[Job] = []
        pieces: list[Piece] = []
        room = self._plan.max_tokens
        while room > 0 and not (jobs and self.queue.empty()) and (job := self.queue.get()):
            jobs.append(job)
            try:
                turn = list(job.turn(self._plan.max_tokens / _TURNS_IN_A_ROUND)) if job.is_wanted else []
            except BaseException as error:  # A panic in the tokenizer's Rust is no `Exception`.
                job.error = error
                _announce([job])
            else:
                pieces += turn
                room -= sum(map(_length, turn))
        return jobs, pieces

    def _batches(self, pieces: list[Piece]) -> Iterator[list[Piece]]:
        """The shortest first. Windows that carry memory run last, alone and in order."""
        chained = [piece for piece in pieces if not self._predictor.is_free(piece.window)]
        free = sorted((piece for piece in pieces if self._predictor.is_free(piece.window)), key=_length)
        for wants_spans in (True, False):
            batch: list[Piece] = []
            for piece in (piece for piece in free if (piece.job.pool is None) == wants_spans):
                if batch and not self._fits(piece, batch):
                    yield batch
                    batch = []
                batch.append(piece)
            yield batch
        yield from ([piece] for piece in chained)

    def _fits(self, piece: Piece, batch: list[Piece]) -> bool:
        size, tokens = len(batch) + 1, self._plan.max_tokens
        padding = sum(_length(piece) - _length(shorter) for shorter in batch)
        return size <= self._plan.batch_size and size * _length(piece) <= tokens and padding <= _MAX_PADDING * tokens


def _length(piece: Piece) -> int:
    return len(piece.window.input_ids)


def _announce(jobs: list[Job]) -> None:
    """Wake the event loop once for all of them."""
    if jobs:
        jobs[0].future.get_loop().call_soon_threadsafe(_resolve, [job.future for job in jobs])


def _resolve(futures: list[asyncio.Future[None]]) -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)
