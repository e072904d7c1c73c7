"""A command's training: it reports, resumes after it was killed, saves the model whole, and uploads it."""

import hashlib
import json
import logging
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from transformers import Trainer
from transformers.integrations import TensorBoardCallback, get_reporting_integration_callbacks

from ..core.errors import InputError
from ..core.model_folders import UNFINISHED_RUN
from ..runtime.pretrained import quietly
from ..runtime.processes import processes
from .job import Job
from .options import TrainingOptions
from .sharing import create_repository, upload
from .trainer import command_trainer

logger = logging.getLogger(__name__)

_RUN_FILE = "run.json"


class Run:
    """Whatever would stop the reports or the upload is refused when it is made, before any training."""

    def __init__(self, output: Path, options: TrainingOptions) -> None:
        self._output, self._overwrite, self._report_to = output, options.overwrite, _integrations(options.report_to)
        name = options.push_to_hub
        self._repository = create_repository(name, options.private) if name and processes().is_main_process else None

    @quietly()
    def fit(self, job: Job, digests: dict[str, Any]) -> None:
        """`digests` tell whether an unfinished run had the same data."""
        checkpoints = self._output / UNFINISHED_RUN
        trainer = command_trainer(job.training_keywords(checkpoints, report_to=self._report_to, disable_tqdm=True))
        for callback in trainer.callback_handler.callbacks:
            if isinstance(
                callback, TensorBoardCallback
            ):  # Its default lies among the checkpoints, which go at the end.
                callback.logging_dir = callback.logging_dir or str(self._output / time.strftime("runs/%Y%m%d-%H%M%S"))
        identity = job.recipe.as_dict() | digests | {"evaluation data": job.held_out and job.held_out.digest}
        train_or_resume(trainer, self._output, identity, self._overwrite)

    def save(self, job: Job) -> None:
        if processes().is_main_process:
            job.save(self._output, job.card(self._repository or str(self._output)))
            epoch = "best" if job.held_out and job.recipe.keeps_best_epoch else "last"
            logger.info(f"Saved the {epoch} epoch in {self._output}.")
        processes().wait_for_everyone()

    def upload(self) -> None:
        """It must come last: a process that waited for a slow upload would time out."""
        if self._repository:
            upload(self._output, self._repository)


def _integrations(names: str | Sequence[str] | None) -> list[str]:
    wanted = [name for name in ([names] if isinstance(names, str) else names or ()) if name != "none"]
    try:
        for callback in get_reporting_integration_callbacks(wanted):
            callback()
    except (ImportError, RuntimeError, ValueError) as error:
        raise InputError(f"Cannot report to {', '.join(wanted)}: {error}") from None
    return wanted


def train_or_resume(trainer: Trainer, output: Path, run: dict[str, Any], overwrite: bool) -> None:
    """Go on from the last checkpoint of this same run, which `run` describes by its options and data."""
    state = processes()
    run = run | {"number of processes": state.num_processes, "starting weights": _digest(trainer.model)}
    run = json.loads(json.dumps(run))  # As it is read back.
    checkpoint = _find_checkpoint(output, run, overwrite)
    state.wait_for_everyone()
    if checkpoint:
        logger.info(f"Resuming from {checkpoint}.")
    elif state.is_main_process:
        _begin_run(output, run)
    state.wait_for_everyone()
    trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))


def _digest(model: Any) -> str:
    digest = hashlib.sha256()
    for weight in model.parameters():
        digest.update(weight.detach().cpu().contiguous().numpy())
    return digest.hexdigest()


def _is_unfinished(output: Path) -> bool:
    return (output / UNFINISHED_RUN / _RUN_FILE).exists()


def _find_checkpoint(output: Path, run: dict[str, Any], overwrite: bool) -> Path | None:
    folders = (output / UNFINISHED_RUN).glob("checkpoint-*")
    whole = [folder for folder in folders if _is_whole(folder)] if _is_unfinished(output) else []
    if not whole:
        return None
    earlier = json.loads((output / UNFINISHED_RUN / _RUN_FILE).read_text("utf-8"))
    changed = [name for name in run if earlier.get(name) != run[name]]
    if changed and not overwrite:
        raise InputError(
            f"{output} holds an unfinished run with other {', '.join(changed)}. "
            "Repeat its command to resume it, or pass --overwrite to start again."
        )
    return None if changed else max(whole, key=lambda folder: int(folder.name.rpartition("-")[2]))


def _begin_run(output: Path, run: dict[str, Any]) -> None:
    shutil.rmtree(output / UNFINISHED_RUN, ignore_errors=True)
    (output / UNFINISHED_RUN).mkdir(parents=True)
    (output / UNFINISHED_RUN / _RUN_FILE).write_text(json.dumps(run), "utf-8")


def _is_whole(checkpoint: Path) -> bool:
    """Trainer writes its state last."""
    try:
        json.loads((checkpoint / "trainer_state.json").read_text("utf-8"))
    except (FileNotFoundError, json.JSONDecodeError):
        return False
    return True
