"""A model's folder changes whole or not at all, and keeps whatever else the user has in it.

The folder may be a mount point or the working directory, so it cannot be swapped for another. Instead the new model
is written to a draft inside it, and one rename makes that final. Its files then move into place, which takes about a
millisecond, with config.json absent meanwhile. If even that is killed, the next command finishes it.
"""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import modeling_globalpointer

from .errors import InputError

CONFIG, WEIGHTS, GRAPH, UNFINISHED_RUN = "config.json", "model.safetensors", "model.onnx", "unfinished-run"
REQUIREMENTS, MAIN, STANDALONE_CODE = "requirements.txt", "__main__.py", "standalone_code"
HANDLER = "handler.py"  # Only older checkpoints have one. It goes when they are replaced.
MODEL_CODE = Path(modeling_globalpointer.__file__).parent
MODEL_FILES = (
    *(CONFIG, WEIGHTS, GRAPH, f"{GRAPH}.data", "README.md", "pytorch_model.bin", "sentence_bert_config.json"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "tokenizer.model"),
    *("vocab.txt", "vocab.json", "merges.txt", "spm.model", "sentencepiece.bpe.model"),
    *(HANDLER, REQUIREMENTS, MAIN, STANDALONE_CODE),
    "modeling_globalpointer.py",
)

# A folder with one of these is a model's, or a project of the user's whose file would be lost.
_OCCUPYING = (CONFIG, WEIGHTS, GRAPH, "README.md", HANDLER, REQUIREMENTS, MAIN, STANDALONE_CODE)
_INCOMING, _STALE, _TRASH = ".incoming", ".stale.json", ".replaced"
# How Python, torch, safetensors and tokenizers each say that a write failed.
_FAILED_WRITE = re.compile(r"No space left|quota exceeded|File too large|unexpected pos|write failed|iostream error")


def labels_folder(model: str | os.PathLike[str]) -> Path:
    """Where a model's labels are kept: beside its folder, so that they are never shared with it."""
    return Path(f"{Path(model).resolve()}.labels")


def files_that_run(folder: Path) -> list[Path]:
    """The config, the weights and the tokenizer: all that this package reads of a model."""
    paths = {*(folder / name for name in MODEL_FILES if name != REQUIREMENTS), *folder.glob("model*.safetensors*")}
    return sorted(path for path in paths if path.is_file() and path.suffix not in (".py", ".md"))


@contextmanager
def claimed_folder(folder: Path, overwrite: bool, inputs: Iterable[Any], process: int = 0) -> Iterator[Path]:
    """Keep other commands from writing a model to `folder`, and yield a scratch folder inside it."""
    from filelock import FileLock, Timeout  # An export needs this module, but not that library.

    is_new, lock_file = not folder.exists(), folder / f".lock-{process}"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(lock_file, blocking=False).acquire()
    except Timeout:
        raise InputError(f"Another command is writing a model to {folder}. Wait, or choose another folder.") from None
    try:
        _check_output(folder, overwrite, inputs)
        with scratch_folder(folder, f"scratch-{process}") as scratch:
            yield scratch
    finally:
        with suppress(OSError):  # Windows keeps an open file, and any system a folder that is not empty.
            lock_file.unlink()
            if is_new:
                folder.rmdir()
        held.lock.release()


def _check_output(folder: Path, overwrite: bool, inputs: Iterable[Any]) -> None:
    finish_replacing(folder)
    for source in (Path(source).resolve() for source in inputs if isinstance(source, str | os.PathLike)):
        if source == folder.resolve() or (source.parent == folder.resolve() and source.name in MODEL_FILES):
            raise InputError(f"Writing a model to {folder} would spoil its own input, {source}. Choose another folder.")
    if not overwrite and (held := [name for name in _OCCUPYING if (folder / name).exists()]):
        raise InputError(f"{folder} already holds {held[0]}. Choose another folder, or pass --overwrite.")


@contextmanager
def scratch_folder(output: Path, name: str) -> Iterator[Path]:
    """A folder on the output's disk: the system's own may be small, or held in memory."""
    folder = output / f".{name}"
    shutil.rmtree(folder, ignore_errors=True)  # A killed command's.
    folder.mkdir(parents=True)
    try:
        yield folder
    except Exception as error:
        if _FAILED_WRITE.search(str(error)) and not isinstance(error, InputError):
            raise InputError(f"Cannot write to {output}. Is its disk full? {' '.join(str(error).split())}") from error
        raise
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def replacing_model(folder: Path) -> Iterator[Path]:
    """Yield an empty folder, whose files then replace the model in `folder`."""
    with scratch_folder(folder, "draft") as draft:
        yield draft
        for weights in draft.glob("*.safetensors"):  # They are written for their owner's eyes alone.
            shutil.copymode(draft / CONFIG, weights)
        old = [UNFINISHED_RUN, *(MODEL_FILES if (folder / CONFIG).exists() else ())]
        (draft / _STALE).write_text(json.dumps([name for name in old if not (draft / name).exists()]))
        try:
            draft.rename(folder / _INCOMING)
            finish_replacing(folder)
        finally:
            finish_replacing(folder)  # If it was interrupted.


def finish_replacing(folder: Path) -> None:
    incoming = folder / _INCOMING
    if (incoming / CONFIG).exists():
        (incoming / _TRASH).mkdir(exist_ok=True)  # Deleting large files would take longer than moving them.
        new = sorted((path.name for path in incoming.glob("[!.]*")), key=lambda name: name == CONFIG)
        for name in [CONFIG, *json.loads((incoming / _STALE).read_text()), *new]:
            if os.path.lexists(folder / name):
                (folder / name).replace(incoming / _TRASH / name)
        for name in new:
            (incoming / name).replace(folder / name)
    shutil.rmtree(incoming, ignore_errors=True)
