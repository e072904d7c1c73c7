"""Why a request gets no answer, in the terms of Text Embeddings Inference, and how that is logged."""

import logging
import re
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

logger = logging.getLogger(__name__)

LINES_A_MINUTE = 5

_REACHED_BY_CLIENTS = ("asyncio", "globalpointer_training", "modeling_globalpointer", "uvicorn")
_ERROR_TYPES = {401: "Unauthorized", 424: "Backend", 429: "Overloaded", 500: "Backend", 503: "Overloaded"}


class Refusal(Exception):
    """The client is told the cause and the detail. The log gets the cause alone.

    Args:
        cause: It must quote nothing that the client sent.
        detail: It may.
    """

    def __init__(self, status: int, cause: str, detail: str = "") -> None:
        super().__init__(f"{cause} {detail:.1000}".rstrip())
        self.status, self.cause, self.error_type = status, cause, _ERROR_TYPES.get(status, "Validation")

    def as_json(self) -> dict[str, Any]:
        return {"error": str(self), "error_type": self.error_type}

    def log(self, refused: str) -> None:
        line = f"Refused {refused} with {self.status}: {self.cause}"
        logger.warning(line, extra={"kind": re.sub(r"[-\d,]+", "", line)})


def as_refusal(error: BaseException) -> Refusal:
    """Any other error is a fault of ours. Its place is logged, but not its message, which may quote a text."""
    if isinstance(error, Refusal):
        return error
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{Path(frame.filename).name}:{frame.lineno}"
    return Refusal(500, f"The server failed with {type(error).__name__} at {place}.", str(error))


def over_limit(status: int, cause: str, option: str) -> Refusal:
    return Refusal(status, f"{cause} --{option.replace('_', '-')} sets that limit.")


class Throttle(logging.Filter):
    """Lines are alike if they come from one place in the code, and have the same `kind` or none."""

    def __init__(self) -> None:
        super().__init__()
        self._counts: Counter[Any] = Counter()
        self._minute_ends = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        if record.created >= self._minute_ends:
            self._counts, self._minute_ends = Counter(), record.created + 60
        key = record.pathname, record.lineno, getattr(record, "kind", None)
        self._counts[key] += 1
        if self._counts[key] == LINES_A_MINUTE:
            record.msg = f"{record.msg} (More lines like this are left out for up to a minute.)"
        return self._counts[key] <= LINES_A_MINUTE


@contextmanager
def throttled_log() -> Iterator[None]:
    """Keeps clients from flooding the log, or from drowning one kind of line in another."""
    names = [name for name in logging.root.manager.loggerDict if name.startswith(_REACHED_BY_CLIENTS)]
    loggers, throttle = list(map(logging.getLogger, names)), Throttle()
    for logger in loggers:
        logger.addFilter(throttle)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(throttle)
