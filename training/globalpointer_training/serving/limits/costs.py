"""What one request may cost. It is refused as soon as it is known to cost more."""

import numpy as np

from modeling_globalpointer.answers.candidates import CandidateSpans, SpanTable
from modeling_globalpointer.answers.plan import Plan
from modeling_globalpointer.text.arrays import begins_run, order_by

from ..options import Limits
from .admission import Reservation
from .refusals import Refusal, over_limit

MAX_SEARCH_STEPS = 1_000_000  # For one text. They take under a second, in which no other large answer is worked on.

# Windows that advance by less than a quarter of the usual step multiply the work, so a request may have few of them.
_LEAST_STEP, _CROWDED_WINDOWS = 1 / 4, 16
_LEAST_ENTITY_BYTES = 64  # In JSON, beside an entity's own text.


class Meter:
    """Counts the bytes that one request holds, and those that its answer is sure to have."""

    def __init__(self, limits: Limits, reservation: Reservation) -> None:
        self.limits, self._reservation = limits, reservation
        self._candidate_bytes = self._sure_bytes = self._chosen_bytes = 0

    def hold(self, size: int) -> None:
        self._reservation.add(size)

    def add_candidates(self, candidates: CandidateSpans, plan: Plan) -> None:
        spans = candidates.spans
        self._candidate_bytes += (size := sum(column.nbytes for column in (*spans, *(candidates.words or ()))))
        if self._candidate_bytes > (limit := max(self.limits.max_held_bytes, self.limits.max_answer_bytes)):
            cause = f"The texts' candidate spans take more than {limit:,} bytes. Send less text at once."
            raise over_limit(413, cause, "max_held_bytes")
        self.hold(size)
        if plan.overlap == "all" and plan.faintest == 1 and not (plan.markets or plan.rules):  # Each is an entity.
            self._sure_bytes += _entity_bytes(spans)
            check_answer(self._sure_bytes, self.limits)

    def add_entities(self, entities: SpanTable) -> None:
        """Before they are made into objects."""
        self._chosen_bytes += (size := _entity_bytes(entities))
        check_answer(self._chosen_bytes, self.limits)
        self._reservation.add(size)


def _entity_bytes(spans: SpanTable) -> int:
    return int((_LEAST_ENTITY_BYTES + spans.end - spans.start).sum())


def check_answer(size: int, limits: Limits) -> None:
    if size > (limit := limits.max_answer_bytes):
        cause = f"The answer would have more than {limit:,} bytes. Send less text at once, or use a higher threshold."
        raise over_limit(413, cause, "max_answer_bytes")


def check_windows(windows: int, limits: Limits) -> None:
    if windows > limits.max_windows:
        raise over_limit(413, f"The texts make more than {limits.max_windows:,} windows.", "max_windows")


def check_stride(further_windows: int, step: int, usual_step: int) -> None:
    if further_windows > _CROWDED_WINDOWS and step < _LEAST_STEP * usual_step:
        cause = f"The stride is so near the window's length that it adds more than {_CROWDED_WINDOWS} windows."
        raise Refusal(413, f"{cause} Use a smaller stride.")


def check_token_vectors(tokens: int, limits: Limits) -> None:
    if tokens > limits.max_token_vectors:
        raise over_limit(413, f"The texts have more than {limits.max_token_vectors:,} tokens.", "max_token_vectors")


def search_steps(spans: SpanTable, texts: int, plan: Plan) -> np.ndarray:
    """For each text, about how many steps of Python the search for nested entities or for alternatives takes."""
    if not len(spans.text) or not (plan.alternatives or plan.overlap == "nested"):
        return np.zeros(texts, np.int64)
    steps = np.bincount(spans.text, minlength=texts)
    if plan.overlap == "nested":  # From each start, it visits every span that ends within the longest from there.
        starts, ends = (spans.text * (spans.end.max() + 1) + edge for edge in (spans.start, spans.end))
        longest = (order := order_by(starts, ends - starts)[::-1])[begins_run(starts[order])]
        visited = np.diff(np.sort(ends).searchsorted([starts[longest], ends[longest]], "right"), axis=0)[0]
        steps += np.bincount(spans.text[longest], visited, texts).astype(np.int64)
    return steps * (1 + plan.alternatives)


def check_search(steps: np.ndarray) -> None:
    if steps.max(initial=0) > MAX_SEARCH_STEPS:
        cause = "A text has too many candidate spans to search for its nested entities or its alternatives."
        raise Refusal(413, f"{cause} Send it in parts, ask for fewer alternatives, or use a higher threshold.")
