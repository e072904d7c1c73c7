"""Output files that change whole or not at all, and never at the cost of an input."""

import io
import os
import sys
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from .errors import InputError
from .model_folders import CARRIED_FILES, MODEL_FILES

if sys.platform != "win32":  # There, a file that is open can be neither removed nor renamed, so it needs no lock.
    import fcntl

Source = str | os.PathLike[str]
STANDARD_STREAM = "-"

_DRAFT = ".globalpointer-{}-{}.part"
_DAY_SECONDS = 86_400


def file_to_replace(output: Source | None) -> Path | None:
    """The resolved path, or `None` for what is written in place: standard output, a pipe or a device."""
    if output is None or output == STANDARD_STREAM:
        return None
    path = Path(os.path.realpath(output))
    return None if any(os.path.exists(each) and not os.path.isfile(each) for each in (output, path)) else path


def protect_inputs(output: Source | None, *data: Any, model: Any = None) -> None:
    """Refuse an output file that is an input, lies in a folder of data, or is one of the model's files."""
    if (path := file_to_replace(output)) is None:
        return
    inputs = [source for source in (*data, model) if isinstance(source, str | os.PathLike)]
    for source in inputs:
        if source is model and os.path.isdir(source):
            files = [*(Path(source, name) for name in MODEL_FILES), *Path(source).glob(CARRIED_FILES)]
        elif os.path.isdir(source) and path.is_relative_to(Path(source).resolve()):
            raise InputError(f"{output} lies in the input folder {source}, and would be read too. Write it elsewhere.")
        else:  # In brat's format, a text and its annotations are one input.
            is_brat = Path(source).suffix in (".txt", ".ann") and Path(source).with_suffix(".ann").exists()
            files = [Path(source).with_suffix(suffix) for suffix in (".txt", ".ann")] if is_brat else [Path(source)]
        if any(_is_same(path, 0 if source == STANDARD_STREAM else file) for file in files):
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
    if (path := file_to_replace(output)) is None:
        with open(output, "w", encoding="utf-8", newline="") as stream:
            yield stream
        return
    with ExitStack() as cleanup:
        with _naming(output):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = _new_draft(path, cleanup)
            file = _OutputFile(draft, output)
        with io.TextIOWrapper(io.BufferedWriter(file), "utf-8", newline="") as stream:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            yield stream
        with _naming(output):
            draft.replace(path)


@contextmanager
def _naming(output: Source) -> Iterator[None]:
    """The system's own message names the draft, or no file at all."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}.") from error


class _OutputFile(io.FileIO):
    def __init__(self, draft: Path, output: Source) -> None:
        super().__init__(draft, "wb")
        self._output = output

    def write(self, data: Any) -> int:
        with _naming(self._output):
            return super().write(data)


def _new_draft(path: Path, cleanup: ExitStack) -> Path:
    """A draft is locked while its command lives. So one that is not was left by a killed command, and is removed."""
    own = f"{zlib.crc32(os.fsencode(path.name)):08x}"
    for left in path.parent.glob(_DRAFT.format("[0-9a-f]" * 8, "[0-9a-f]" * 32)):
        with suppress(OSError), ExitStack() as held:
            # Another output's draft must also be old, as a shared disk may not show another machine's lock.
            if left.match(_DRAFT.format(own, "*")) or left.stat().st_mtime < time.time() - _DAY_SECONDS:
                _lock(left, held)
                left.unlink()
    draft = path.with_name(_DRAFT.format(own, uuid.uuid4().hex))
    draft.touch(exist_ok=False)
    cleanup.callback(draft.unlink, missing_ok=True)
    with suppress(OSError):  # On a disk that has no locks, no draft is removed either.
        _lock(draft, cleanup)
    return draft


def _lock(draft: Path, held: ExitStack) -> None:
    if sys.platform != "win32":
        fcntl.flock(held.enter_context(draft.open("r+b")), fcntl.LOCK_EX | fcntl.LOCK_NB)
