"""Runs of several processes, as under `accelerate launch`."""

import atexit
import os
from datetime import timedelta
from typing import Any

from ..core.errors import InputError
from ..core.outputs import STANDARD_STREAM

# One process may read, label or upload for long while the others wait. NCCL's own limit is ten minutes.
_TIMEOUT = timedelta(hours=6)


def process_count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def process_index() -> int:
    return int(os.environ.get("RANK", 0)) if process_count() > 1 else 0


def is_first_process() -> bool:
    return process_index() == 0


def processes() -> Any:
    """accelerate's state. Processes without a GPU find each other only if told that they are on a CPU."""
    import torch
    from accelerate import PartialState

    state = PartialState(cpu=not torch.accelerator.is_available(), timeout=_TIMEOUT)
    if state.num_processes > 1:  # A group that is still open when Python exits can abort the process.
        atexit.register(lambda: torch.distributed.is_initialized() and torch.distributed.destroy_process_group())
    return state


def refuse_shared_stdin(*sources: Any) -> None:
    if process_count() > 1 and any(isinstance(source, str) and source == STANDARD_STREAM for source in sources):
        raise InputError("Several processes cannot share standard input. Give a file.")
