"""A model behind its queue."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from modeling_globalpointer.pairs import Pair
from modeling_globalpointer.predictor import Plan, Predictor
from modeling_globalpointer.shapes import Entity, in_shape
from modeling_globalpointer.spans import Scored

from ..core.errors import InputError
from ..runtime.catalogue import Catalogue
from .batcher import Batcher
from .jobs import Job
from .metrics import Metrics
from .options import Limits
from .refusals import Refusal

logger = logging.getLogger(__name__)

_FEW_SPANS = 200  # Selecting among more would keep the event loop from other requests.


class Service:
    """All that the routes call.

    Args:
        version: It changes when the model does.
        has_head: False for a bare encoder.
        catalogue: It gives the entities their ids.
    """

    def __init__(
        self,
        predictor: Predictor,
        limits: Limits,
        name: str,
        version: str,
        has_head: bool = True,
        catalogue: Catalogue | None = None,
    ) -> None:
        self.predictor, self.plan, self.limits, self.catalogue = predictor, predictor.plan(), limits, catalogue
        self.name, self.version, self.has_head = name, version, has_head
        self.waiting, self.metrics = 0, Metrics()
        self.metrics.queue_size.set_function(lambda: self.waiting)
        self.batcher = Batcher(predictor, self.metrics.batch_size.observe)

    async def entities(self, texts: Sequence[Pair], plan: Plan, shape: str = "entities") -> list[list[Entity]]:
        found = await self._run(texts, plan)

        def finish(pair: Pair, windows: list[Scored]) -> list[Entity]:
            entities = in_shape(shape, pair.text, self.predictor.merge(windows, plan))
            if self.catalogue:
                self.catalogue.add_ids(entities, "word", "entity_group")
            return entities

        answers = map(finish, texts, found)
        is_quick = not self.catalogue and sum(len(window) for windows in found for window in windows) <= _FEW_SPANS
        return list(answers) if is_quick else await asyncio.to_thread(lambda: list(answers))

    async def text_vectors(self, texts: Sequence[Pair]) -> tuple[list[np.ndarray], int]:
        """The mean of each text's token vectors, and the number of tokens in all."""
        found = await self._run(texts, self.plan, lambda states: (states.sum(0), len(states)))
        counts = [sum(count for _, count in windows) for windows in found]
        sums = [np.sum([total for total, _ in windows], axis=0) for windows in found]
        return [total / count for total, count in zip(sums, counts, strict=True)], sum(counts)

    async def token_vectors(self, texts: Sequence[Pair]) -> list[np.ndarray]:
        await asyncio.to_thread(self._check_tokens, texts)
        return [np.concatenate(windows) for windows in await self._run(texts, self.plan, np.copy)]

    def _check_tokens(self, texts: Sequence[Pair]) -> None:
        room = limit = self.limits.max_token_vectors
        for window in (window for pair in texts for window in self.plan.cutter(*pair)):
            if (room := room - len(window.input_ids[window.owned_tokens])) < 0:
                raise Refusal(413, f"The texts have more than {limit:,} tokens. --max-token-vectors sets that limit.")

    async def _run(self, texts: Sequence[Pair], plan: Plan, pool: Callable[..., Any] | None = None) -> list[list[Any]]:
        if len(texts) > (limit := self.limits.max_texts):
            raise Refusal(413, f"There are more than {limit:,} texts. --max-texts sets that limit.")
        if self.waiting >= (limit := self.limits.max_queue):
            raise Refusal(429, f"The queue is full, with {limit:,} requests. --max-queue sets that limit.")
        if not texts:
            return []
        self.batcher.queue.put(job := Job(texts, plan, pool))
        self.waiting += 1
        try:
            await job.future
        finally:
            self.waiting -= 1
        if isinstance(job.error, InputError):
            raise job.error
        if job.error:
            logger.warning(f"The model failed on a request, with {type(job.error).__name__}.")  # It may quote the text.
            raise Refusal(424, f"The model failed: {job.error}")
        if self.predictor.context_key:
            self.metrics.contexts.labels("missing").inc(sum(not pair.context for pair in texts))
            self.metrics.contexts.labels("cut").inc(job.cut_contexts)
        return job.results
