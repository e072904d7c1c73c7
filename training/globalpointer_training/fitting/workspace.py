"""Where a training keeps its data while it runs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..core.model_folders import claimed_folder
from ..core.outputs import Source
from ..runtime.processes import process_index, refuse_shared_stdin


@contextmanager
def workspace(output: Source | None, overwrite: bool, inputs: Sequence[Any]) -> Iterator[Path]:
    """A scratch folder in the output, which no other command gets meanwhile. A dry run has no output."""
    refuse_shared_stdin(*inputs)
    if output is None:
        with TemporaryDirectory() as scratch:
            yield Path(scratch)
    else:
        with claimed_folder(Path(output), overwrite, inputs, process_index()) as scratch:
            yield scratch
