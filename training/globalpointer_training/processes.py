"""Runs of several processes, as under `accelerate launch`."""

import atexit
from typing import Any

import torch
from accelerate import PartialState

from .errors import InputError
from .formats.lines import STDIN


def processes() -> PartialState:
    """This process's place in a run. Processes without a GPU find each other only if told that they are on a CPU."""
    state = PartialState(cpu=not torch.accelerator.is_available())
    if state.num_processes > 1:
        atexit.register(_leave_group)
    return state


def _leave_group() -> None:
    """A group that is still open when Python exits can abort the process."""
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


def refuse_shared_stdin(*sources: Any) -> None:
    if processes().num_processes > 1 and any(isinstance(source, str) and source == STDIN for source in sources):
        raise InputError("Several processes cannot share standard input. Give a file.")
