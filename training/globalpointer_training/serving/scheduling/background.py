"""One thread for the work on large requests that is not the model's: parsing, counting windows, shaping answers.

Python runs one thread at a time, so such work slows every other request wherever it runs. Here it goes a slice at a
time, and rests after each for long enough that every short request gets as large a share of the time.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from operator import call
from queue import SimpleQueue
from threading import Thread
from typing import Any, NamedTuple, TypeVar

Result = TypeVar("Result")

_SLICE_SECONDS, _LONGEST_REST = 0.005, 2.0
_LEAST_REST = 0.1  # As a share of the slice.
_LONG_SLICE_SECONDS = 0.05  # It may have kept the event loop out all along, which then gets as much time.


class _Task(NamedTuple):
    steps: Iterator[Any]
    length: int | None
    results: list[Any]
    future: Future[list[Any]]


class BackgroundWorker:
    def __init__(self, count_short_requests: Callable[[], int]) -> None:
        self._count_short_requests = count_short_requests
        self._queue: SimpleQueue[_Task | None] = SimpleQueue()

    def start(self) -> None:
        Thread(target=self._work, name="background", daemon=True).start()  # A long step must not delay the exit.

    def stop(self) -> None:
        self._queue.put(None)

    async def collect(self, steps: Iterable[Result], count: int | None = None) -> list[Result]:
        """Like `list(steps)`. If it is cancelled, the remaining steps are not run.

        Args:
            count: The number of steps, if it is known. It saves a rest before the answer.
        """
        future: Future[list[Result]] = Future()
        self._queue.put(_Task(iter(steps), count, [], future))
        return await asyncio.wrap_future(future)

    async def call(self, function: Callable[[], Result]) -> Result:
        [result] = await self.collect(map(call, [function]), count=1)
        return result

    def _work(self) -> None:
        while task := self._queue.get():
            start, tasks = time.thread_time(), 1 + self._queue.qsize()
            with suppress(InvalidStateError):  # It was cancelled during its last slice.
                self._advance(task, until=start + _SLICE_SECONDS)
            del task
            taken = time.thread_time() - start
            share = max(self._count_short_requests() / tasks, 1 if taken > _LONG_SLICE_SECONDS else _LEAST_REST)
            time.sleep(min(taken * share, _LONGEST_REST))

    def _advance(self, task: _Task, until: float) -> None:
        if task.future.cancelled():
            return
        try:
            for result in task.steps:
                task.results.append(result)
                if time.thread_time() > until and len(task.results) != task.length:
                    self._queue.put(task)
                    return
        except BaseException as error:  # A panic in the tokenizer's Rust is no `Exception`.
            task.future.set_exception(error)
        else:
            task.future.set_result(task.results)
