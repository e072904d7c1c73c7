"""Reads the file of rules again when it has been edited. A request keeps the rules that it started with."""

import asyncio
import logging
import os
from collections.abc import Callable
from typing import Any

from modeling_globalpointer.answers.predictor import Predictor

from ..core.errors import InputError
from ..runtime.configuring import with_rules

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOOKS = 0.25


class RuleWatcher:
    """`load` gives the first predictor with its rules, as other options may name a type that only they have."""

    def __init__(self, load: Callable[[], Predictor], path: str | os.PathLike[str]) -> None:
        self._path = path
        self._read = self._stamp()
        self._error: str | None = None
        self.predictor = load()

    def rules(self) -> list[Any]:
        """Those in force."""
        book: Any = self.predictor.rules
        return book.rules

    def status(self) -> dict[str, Any]:
        """`error` says why the file as it is now is not the one in force."""
        return {"count": len(self.rules()), "error": self._error}

    async def watch(self, on_change: Callable[[], None]) -> None:
        seen = self._read
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            before, seen = seen, self._stamp()
            if seen == before != self._read:  # While it still changes, it may be half written.
                self._read = seen
                await asyncio.to_thread(self._reload, on_change)

    def _reload(self, on_change: Callable[[], None]) -> None:
        try:
            predictor = with_rules(self.predictor, self._path)
            predictor.plan()  # It fails if --types names one that the rules no longer add.
            self.predictor = predictor
            on_change()
        except Exception as error:  # Whatever is wrong with the file, the next edit must be read too.
            cause = str(error) if isinstance(error, InputError) else f"{self._path}: {error!r}"
            logger.warning(f"The earlier rules stay in force. {cause}")
            self._error = cause.replace(os.fspath(self._path), os.path.basename(self._path))
        else:
            self._error = None
            logger.info(f"Read {len(self.rules()):,} rules from {self._path}.")

    def _stamp(self) -> tuple[int, ...] | None:
        try:
            status = os.stat(self._path)
        except OSError:
            return None
        return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
