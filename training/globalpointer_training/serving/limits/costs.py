"""What one request may cost. It is refused as soon as it is known to cost more."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from modeling_globalpointer.answers.backend import MAX_SPANS_PER_TOKEN
from modeling_globalpointer.answers.plan import Plan
from modeling_globalpointer.text.pairs import Pair
from modeling_globalpointer.text.tokens import NO_EDGE
from modeling_globalpointer.text.windows import Window, WindowCutter

from ..options import Limits
from .admission import Reservation
from .refusals import Refusal, over_limit

# Windows that advance by less than a quarter of the usual step multiply the work, so a request may have few of them.
_LEAST_STEP, _CROWDED_WINDOWS = 1 / 4, 16
_LEAST_ENTITY_BYTES, _LEAST_NUMBER_BYTES = 64, 10  # In JSON, beside an entity's own text.
_FLOOD, _WINDOWS_TO_JUDGE_BY = 2, 4  # No real text has this many entities for each token, window after window.


class Meter:
    """Counts one request's windows, and the bytes that its answer will have."""

    def __init__(self, texts: Sequence[Pair], limits: Limits, reservation: Reservation) -> None:
        self.characters, self._limits, self._reservation = sum(len(pair.text) for pair in texts), limits, reservation
        self._windows = self._flooded_windows = self._flooded_characters = 0
        self._is_all_flooded = True

    def add_window(self) -> None:
        self._windows += 1
        if self._windows > self._limits.max_windows:
            raise _too_many_windows(self._limits)

    def add_result(self, window: Window, result: Any) -> None:
        """Spans count before any are selected, since all of them are held until then."""
        if isinstance(result, dict):
            self._add(sum(_LEAST_ENTITY_BYTES + span.end - span.start for span in result))
            self._foresee(window, len(result))
        elif isinstance(result, np.ndarray):
            self._add(_LEAST_NUMBER_BYTES * result.size)

    def _add(self, size: int) -> None:
        check_answer(self._reservation.bytes + size, self._limits)
        self._reservation.add(size)

    def _foresee(self, window: Window, spans: int) -> None:
        """A threshold near 0 floods every window alike, so the first few show what the rest would bring."""
        self._is_all_flooded &= spans > _FLOOD * len(window.input_ids)
        if self._is_all_flooded:
            self._flooded_windows += 1
            first = next((start for start in window.starts if start != NO_EDGE), window.owned_until)
            self._flooded_characters += max(window.owned_until - first, 1)
            if self._flooded_windows >= _WINDOWS_TO_JUDGE_BY:
                foreseen = self._reservation.bytes * self.characters // self._flooded_characters
                check_answer(foreseen // 2, self._limits)  # The half allows for texts that thin out.


def check_answer(size: int, limits: Limits) -> None:
    if size > (limit := limits.max_answer_bytes):
        cause = f"The answer would have more than {limit:,} bytes. Send less text at once, or use a higher threshold."
        raise over_limit(413, cause, "max_answer_bytes")


def may_have_too_many_windows(texts: Sequence[Pair], cutter: WindowCutter, usual: WindowCutter, limits: Limits) -> bool:
    """Without tokenizing them: a token takes at least a byte."""
    further = sum(len(pair.text.encode(errors="replace")) // cutter.step for pair in texts)
    return len(texts) + further > limits.max_windows or (_is_crowded(cutter, usual) and further > _CROWDED_WINDOWS)


def count_windows(texts: Sequence[Pair], cutter: WindowCutter, usual: WindowCutter, limits: Limits) -> Iterator[None]:
    """A step for each window."""
    windows = (window for pair in texts for window in cutter(pair.text, pair.context))
    further = 0
    for count, window in enumerate(windows, 1):
        further += not window.is_first
        if further > _CROWDED_WINDOWS and _is_crowded(cutter, usual):
            cause = f"The stride is so near the window's length that it adds more than {_CROWDED_WINDOWS} windows."
            raise Refusal(413, f"{cause} Use a smaller stride.")
        if count > limits.max_windows:
            raise _too_many_windows(limits)
        yield


def count_flood(texts: Sequence[Pair], plan: Plan, limits: Limits) -> Iterator[None]:
    """At a threshold of 0, each token is an entity of each type, so the model need not run to tell the least size."""
    size, per_token = 0, min(MAX_SPANS_PER_TOKEN, sum(floor == 0 for floor in plan.floors().values()))
    for window in (window for pair in texts for window in plan.cutter(pair.text, pair.context)):
        tokens = sum(NO_EDGE not in edges for edges in zip(window.starts, window.ends, strict=True))
        check_answer(size := size + tokens * per_token * _LEAST_ENTITY_BYTES, limits)
        yield


def may_flood(texts: Sequence[Pair], plan: Plan, limits: Limits) -> bool:
    most = sum(len(pair.text) for pair in texts) * MAX_SPANS_PER_TOKEN * _LEAST_ENTITY_BYTES
    return most > limits.max_answer_bytes and 0 in plan.floors().values()


def count_tokens(texts: Sequence[Pair], cutter: WindowCutter, limits: Limits) -> Iterator[None]:
    """A step for each window."""
    tokens, limit = 0, limits.max_token_vectors
    for window in (window for pair in texts for window in cutter(pair.text, pair.context)):
        tokens += len(window.input_ids[window.owned_tokens])
        if tokens > limit:
            raise over_limit(413, f"The texts have more than {limit:,} tokens.", "max_token_vectors")
        yield


def _is_crowded(cutter: WindowCutter, usual: WindowCutter) -> bool:
    return cutter.step < _LEAST_STEP * usual.step


def _too_many_windows(limits: Limits) -> Refusal:
    return over_limit(413, f"The texts make more than {limits.max_windows:,} windows.", "max_windows")
