"""The folder beside a model that holds its labels. Only files that are known to be ours are ever replaced there."""

import json
import logging
import os
import shutil
from contextlib import suppress
from pathlib import Path

from .errors import InputError

logger = logging.getLogger(__name__)

# A reader of the whole folder takes these for the split "train", and so leaves out the held-out texts in `tuning`.
FIRST_LABELS, UPDATES, CORRECTIONS = "train.jsonl", "train-updates.jsonl", "train-corrections.jsonl"
NOTE, NOTE_TITLE = "README.md", "# Labels kept by GlobalPointer"

TUNING, TUNING_FILES = "tuning", f"held-out-{'[0-9a-f]' * 12}.jsonl"
_STAGED, _STALE = ".incoming", ".stale.json"


def labels_folder(model: str | os.PathLike[str]) -> Path:
    """Where a model's labels are kept: beside its folder, so that they are never shared with it."""
    return Path(f"{Path(model).resolve()}.labels")


def _has_note(labels: Path) -> bool:
    return (labels / NOTE).is_file() and (labels / NOTE).read_bytes().startswith(NOTE_TITLE.encode())


def kept_files(model: str | os.PathLike[str]) -> list[Path]:
    """The documents that a model's trainings have kept, the oldest first."""
    labels = labels_folder(model)
    files = (labels / name for name in (FIRST_LABELS, UPDATES, CORRECTIONS))
    return [file for file in files if file.is_file()] if os.path.isdir(model) and _has_note(labels) else []


def own_labels(model: Path) -> list[Path]:
    """All that goes when the model is replaced."""
    labels = labels_folder(model)
    names = (FIRST_LABELS, UPDATES, CORRECTIONS, NOTE) if _has_note(labels) else ()
    return [
        path
        for path in (*(labels / name for name in names), *labels.glob(f"{TUNING}/{TUNING_FILES}"))
        if path.is_file()
    ]


def labels_within(folder: Path) -> Path | None:
    return next((path for path in folder.rglob("*.labels") if _has_note(path) or (path / TUNING).is_dir()), None)


def can_keep_labels(model: Path) -> bool:
    """It refuses a user's own file or folder of that name."""
    labels = labels_folder(model)
    is_taken = any(path.name != TUNING for path in labels.glob("[!.]*")) if labels.is_dir() else os.path.lexists(labels)
    if is_taken and not _has_note(labels):
        raise InputError(
            f"The model's labels would be kept in {labels}, which this package did not write. "
            "Move it away, choose another folder, or pass --no-keep-labels."
        )
    place = next(path for path in (labels, *labels.parents) if path.exists())
    if not (is_writable := os.access(place, os.W_OK)):
        logger.warning(f"The labels cannot be kept, as {place} is read-only. Updates will not be able to replay them.")
    return is_writable


def stage_labels(model: Path, new: Path | None) -> None:
    """Copy a folder of labels to where `commit_labels` need only rename its files. With none, that removes the old."""
    labels, old = labels_folder(model), own_labels(model)
    shutil.rmtree(staged := labels / _STAGED, ignore_errors=True)  # A killed command's.
    if new and can_keep_labels(model):
        shutil.copytree(new, staged)
    if old:
        staged.mkdir(exist_ok=True)
        names = [str(path.relative_to(labels)) for path in old]
        (staged / _STALE).write_text(json.dumps([name for name in names if not (staged / name).exists()]))


def commit_labels(model: Path) -> None:
    """If it is interrupted, another call finishes it."""
    labels = labels_folder(model)
    if not (staged := labels / _STAGED).is_dir():
        return
    for name in json.loads((staged / _STALE).read_text()) if (staged / _STALE).exists() else ():
        (labels / name).unlink(missing_ok=True)
    for path in [path for path in staged.rglob("[!.]*") if path.is_file()]:
        (target := labels / path.relative_to(staged)).parent.mkdir(exist_ok=True)
        path.replace(target)
    shutil.rmtree(staged)
    for folder in (labels / TUNING, labels):
        with suppress(OSError):  # Unless it is empty.
            folder.rmdir()
