"""What the `Predictor` asks of whatever runs the network."""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..text.batches import Batch

# An untrained head passes half of all spans, so each window keeps at most this many for each of its tokens.
MAX_SPANS_PER_TOKEN = 8
CPU_BATCH_SIZE, CPU_BATCH_TOKENS = 64, 2048
ACCELERATOR_BATCH_SIZE, ACCELERATOR_BATCH_TOKENS = 1024, 32768  # With smaller batches, a GPU waits for Python.
NAN_SCORES = "The model gave NaN scores: its weights are damaged, or too large for its dtype."


class Found(NamedTuple):
    spans: np.ndarray  # k×4 rows of window, type, and start and end in characters
    logits: np.ndarray  # k
    dropped: int  # How many more were above the threshold.
    memory: Any = None  # What the next window of the same text takes.
    links: "Found | None" = None  # Rows of window, 2 × label + edge, and the head's and the tail's character.
    asked_logits: np.ndarray | None = None  # B×m×T, of the batch's `asked_spans`.


class Backend(Protocol):
    @property
    def batch_size(self) -> int:
        """How many windows suit one of its batches."""

    @property
    def batch_tokens(self) -> int:
        """And how many tokens."""

    @property
    def call_tokens(self) -> int:
        """How many tokens of padding take as long as one more call would."""

    def find(self, batch: Batch, thresholds: Sequence[float], memory: Any = None) -> Found:
        """The spans whose score is above their type's threshold."""

    def vectors(self, batch: Batch) -> np.ndarray:
        """The encoder's B×n×hidden output."""

    @property
    def workers(self) -> int:
        """How many batches it gains from running side by side."""

    def pool(self) -> Executor:
        """So many threads for `find` and `vectors`, which leave the caller's free for other work."""


def gains_from_pool(backend: Backend, batches: int) -> bool:
    """Few batches end sooner if each has all the cores."""
    return 1 < backend.workers <= batches // 2
