"""A model's folder changes whole or not at all, and keeps whatever else the user has in it.

The folder may be a mount point or the working directory, so it cannot be swapped for another. Instead the new model
is written to a draft inside it, and one rename makes that final. Its files then move into place, which takes about a
millisecond, with config.json absent meanwhile. If even that is killed, the next command finishes it.

Whatever the draft held is listed in the folder, with digests. Only what is still as listed is later replaced, removed
or uploaded, so a command may write any file into the draft without naming it here.
"""

import json
import logging
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import modeling_globalpointer
from modeling_globalpointer.saving import SHIPPED_FILE, file_digest, is_shipped_code, old_code, saved_model_type

from .errors import InputError
from .kept_labels import commit_labels, labels_folder, own_labels, stage_labels

logger = logging.getLogger(__name__)

CONFIG, WEIGHTS, GRAPH, UNFINISHED_RUN = "config.json", "model.safetensors", "model.onnx", "unfinished-run"
CARD, FILE_LIST, ADAPTER_CONFIG = "README.md", "globalpointer_files.json", "adapter_config.json"
REQUIREMENTS, MAIN, STANDALONE_CODE = "requirements.txt", "__main__.py", "standalone_code"
CARRIED_FILES = "carried-*"  # An export's rules and terms.
MODEL_CODE = Path(modeling_globalpointer.__file__).parent

# Beside a model's config these are the model itself, whoever saved or changed them.
_PARTS = (
    *(CONFIG, WEIGHTS, GRAPH, f"{GRAPH}.data", "pytorch_model.bin", "sentence_bert_config.json"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *(ADAPTER_CONFIG, "adapter_model.safetensors"),
)
_VOCABULARIES = ("vocab.txt", "vocab.json", "merges.txt", "spm.model", "sentencepiece.bpe.model", "tokenizer.model")
MODEL_FILES = (*_PARTS, *_VOCABULARIES, CARD, FILE_LIST, SHIPPED_FILE, REQUIREMENTS, MAIN)

# Exports of formats 2 and 3 have no list. These are the digests of their requirements, entry point and code.
_RELEASED_EXPORTS = ("1345a579ff", "270b3d8458", "dfa0a15572", "400af9c18b", "c1c23c3f4c", "96e58728c3")
_PINNED_VERSION = re.compile(rb"~=\S+")
_IN_EVERY_CARD = b"A GlobalPointer model for named-entity recognition"

_INCOMING, _STALE, _TRASH = ".incoming", ".stale.json", ".replaced"
# How Python, torch, safetensors and tokenizers each say that a write failed.
_FAILED_WRITE = re.compile(r"No space left|quota exceeded|File too large|unexpected pos|write failed|iostream error")


def files_that_run(folder: Path) -> list[Path]:
    """The config, the weights, the tokenizer and any carried files: all that this package reads of a model."""
    paths = {*(folder / name for name in (*_PARTS, *_VOCABULARIES)), *folder.glob("model*.safetensors*")}
    return sorted(path for path in (*paths, *folder.glob(CARRIED_FILES)) if path.is_file())


def own_files(folder: Path) -> list[str]:
    """The files and subfolders that are known to be the model's. All others are the user's."""
    listed = _listed(folder)
    if listed is None and not saved_model_type(folder):
        return []
    own = {name for name in (*_PARTS, FILE_LIST) if (folder / name).exists()} | set(old_code(folder))
    for path in folder.iterdir():
        if path.name == SHIPPED_FILE and path.is_file() and is_shipped_code(path):
            own.add(path.name)
        elif path.name in (listed or (REQUIREMENTS, MAIN, STANDALONE_CODE)) and path.exists():
            known = [listed[path.name]] if listed else _RELEASED_EXPORTS
            own.update([path.name] * (_digest(path, ignore_pins=not listed) in known))
    return sorted(own)


def list_as_own(folder: Path, *names: str) -> None:
    """Add files to the folder's list, once they are written or rewritten."""
    digests = (_listed(folder) or {}) | {name: _digest(folder / name) for name in names if name not in _PARTS}
    (folder / FILE_LIST).write_text(json.dumps(digests, indent=2, sort_keys=True) + "\n", "utf-8")


def _listed(folder: Path) -> dict[str, str] | None:
    with suppress(OSError, TypeError, ValueError):
        return dict(json.loads((folder / FILE_LIST).read_bytes()))
    return None


def _digest(path: Path, ignore_pins: bool = False) -> str:
    if path.is_dir():  # Running an export leaves caches in it.
        inside = sorted(_digest(each) for each in path.iterdir() if each.name != "__pycache__")
        return file_digest(path.name, " ".join(inside).encode())
    content = path.read_bytes()
    return file_digest(path.name, _PINNED_VERSION.sub(b"", content) if ignore_pins else content)


def _has_unlisted_card(folder: Path) -> bool:
    """An older model's card may have been edited, and nothing tells."""
    is_unlisted = (folder / CARD).is_file() and CARD not in (_listed(folder) or ()) and saved_model_type(folder)
    return bool(is_unlisted) and _IN_EVERY_CARD in (folder / CARD).read_bytes()


@contextmanager
def claimed_folder(
    folder: Path, overwrite: bool, inputs: Iterable[Any], process: int = 0, writes: Iterable[str] = (CARD, SHIPPED_FILE)
) -> Iterator[Path]:
    """Keep other commands from writing a model to `folder`, and yield a scratch folder inside it.

    Args:
        writes: What the command will write besides the model itself. It is refused if the user has such a file there.
    """
    from filelock import FileLock, Timeout  # An export needs this module, but not that library.

    is_new, lock_file = not folder.exists(), folder / f".lock-{process}"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(lock_file, blocking=False).acquire()
    except Timeout:
        raise InputError(f"Another command is writing a model to {folder}. Wait, or choose another folder.") from None
    try:
        _check_output(folder, overwrite, inputs, writes)
        with scratch_folder(folder, f"scratch-{process}") as scratch:
            yield scratch
    finally:
        with suppress(OSError):  # Windows keeps an open file, and any system a folder that is not empty.
            lock_file.unlink()
            if is_new:
                folder.rmdir()
        held.lock.release()


def _check_output(folder: Path, overwrite: bool, inputs: Iterable[Any], writes: Iterable[str]) -> None:
    finish_replacing(folder)
    own, needed, place = own_files(folder), (*_PARTS, FILE_LIST, *writes), folder.resolve()
    labels = labels_folder(folder)
    for source in (Path(source).resolve() for source in inputs if isinstance(source, str | os.PathLike)):
        is_kept = source.is_relative_to(labels) and any(file.is_relative_to(source) for file in own_labels(folder))
        if is_kept or source == place or any(source.is_relative_to(place / name) for name in (*own, *needed)):
            raise InputError(f"Writing a model to {folder} would spoil its own input, {source}. Choose another folder.")
    refuse_users_files(folder, writes)
    if not overwrite and (held := [name for name in _PARTS if name in own]):
        raise InputError(f"{folder} already holds {held[0]}. Choose another folder, or pass --overwrite.")


def refuse_users_files(folder: Path, writes: Iterable[str] = (CARD, SHIPPED_FILE)) -> None:
    """Those that are in the way of a model, and of what else will be written."""
    own = [*own_files(folder), *[CARD] * _has_unlisted_card(folder)]
    for name in (*_PARTS, FILE_LIST, *writes):
        if os.path.lexists(folder / name) and name not in own:
            raise InputError(
                f"{folder} already holds {name}, which this package did not write, or which was edited. "
                "Not even --overwrite replaces it. Move it away, or choose another folder."
            )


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
def replacing_model(folder: Path, labels: Path | None = None) -> Iterator[Path]:
    """Yield an empty folder, whose files then replace the model in `folder`. `labels` replace its kept ones."""
    with scratch_folder(folder, "draft") as draft:
        yield draft
        for weights in draft.glob("*.safetensors"):  # They are written for their owner's eyes alone.
            shutil.copymode(draft / CONFIG, weights)
        new, old = [path.name for path in draft.glob("[!.]*")], own_files(folder)
        list_as_own(draft, *new)
        # A finished training is worth too much to be refused now, for a file that is in its way.
        for name in {*new, *[CARD] * _has_unlisted_card(folder)}.difference(old):
            _set_aside(folder / name)
        stage_labels(folder, labels)
        (draft / _STALE).write_text(json.dumps([name for name in (UNFINISHED_RUN, *old) if name not in new]))
        try:
            draft.rename(folder / _INCOMING)
            finish_replacing(folder)
        finally:
            finish_replacing(folder)  # If it was interrupted.


def _set_aside(path: Path) -> None:
    if os.path.lexists(path):
        names = (f"{path.stem}.earlier{f'-{number}' * (number > 1)}{path.suffix}" for number in count(1))
        kept = path.rename(next(each for each in map(path.with_name, names) if not os.path.lexists(each)))
        logger.warning(f"{path} may hold your own work, so it is kept as {kept.name}.")


def finish_replacing(folder: Path) -> None:
    incoming = folder / _INCOMING
    if (incoming / CONFIG).exists():
        (incoming / _TRASH).mkdir(exist_ok=True)  # Deleting large files would take longer than moving them.
        new = sorted((path.name for path in incoming.glob("[!.]*")), key=lambda name: name == CONFIG)
        for name in [CONFIG, *json.loads((incoming / _STALE).read_text()), *new]:
            if os.path.lexists(folder / name):
                (folder / name).replace(incoming / _TRASH / name)
        commit_labels(folder)
        for name in new:
            (incoming / name).replace(folder / name)
    shutil.rmtree(incoming, ignore_errors=True)
