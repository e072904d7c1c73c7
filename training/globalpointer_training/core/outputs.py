"""Output files that change whole or not at all, and never at the cost of an input."""

import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from .errors import InputError
from .model_folders import CARRIED_FILES, MODEL_FILES

Source = str | os.PathLike[str]
STANDARD_STREAM = "-"


def protect_inputs(output: Source | None, *data: Any, model: Any = None) -> None:
    """Refuse an output file that is an input, lies in a folder of data, or is one of the model's files."""
    if output is None or output == STANDARD_STREAM or (os.path.exists(output) and not os.path.isfile(output)):
        return
    inputs = [source for source in (*data, model) if isinstance(source, str | os.PathLike)]
    for source in inputs:
        if source is model and os.path.isdir(source):
            files = [*(Path(source, name) for name in MODEL_FILES), *Path(source).glob(CARRIED_FILES)]
        elif os.path.isdir(source) and Path(output).resolve().is_relative_to(Path(source).resolve()):
            raise InputError(f"{output} lies in the input folder {source}, and would be read too. Write it elsewhere.")
        else:  # In brat's format, a text and its annotations are one input.
            is_brat = Path(source).suffix in (".txt", ".ann") and Path(source).with_suffix(".ann").exists()
            files = [Path(source).with_suffix(suffix) for suffix in (".txt", ".ann")] if is_brat else [Path(source)]
        if any(_is_same(output, 0 if source == STANDARD_STREAM else file) for file in files):
            raise InputError(f"{output} is also an input, and would be lost. Write to another file.")


def _is_same(output: Source, file: Path | int) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.stat(output), os.stat(file))
    return False


@contextmanager
def open_output(output: Source | None) -> Iterator[TextIO]:
    """A stream whose file is replaced only once all is written."""
    if output is None or output == STANDARD_STREAM:
        yield sys.stdout
        return
    if Path(output).exists() and not Path(output).is_file():  # A pipe or a device cannot be replaced.
        with open(output, "w", encoding="utf-8", newline="") as stream:
            yield stream
        return
    path = Path(output).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("w", encoding="utf-8", newline="") as stream:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            yield stream
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
