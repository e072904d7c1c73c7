"""Why a request gets no answer, in the terms of Text Embeddings Inference."""

import logging
import re
import traceback
from pathlib import Path
from typing import Any

logger = logging.getLogger(__name__)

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
