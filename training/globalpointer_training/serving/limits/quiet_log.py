"""Keeps clients from flooding the log, or from drowning one kind of line in another."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

LINES_A_MINUTE = 5

_REACHED_BY_CLIENTS = ("asyncio", "globalpointer_training", "modeling_globalpointer", "uvicorn")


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
def quiet_log() -> Iterator[None]:
    names = [name for name in logging.root.manager.loggerDict if name.startswith(_REACHED_BY_CLIENTS)]
    loggers, throttle = list(map(logging.getLogger, names)), Throttle()
    for logger in loggers:
        logger.addFilter(throttle)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(throttle)
