"""What a killed run leaves in its output folder, and how the next one picks it up."""

import hashlib
import json
import logging
import shutil
from pathlib import Path
from typing import Any

from transformers import Trainer, TrainerCallback, TrainerControl, TrainerState

from ..core.errors import InputError
from ..core.model_folders import UNFINISHED_RUN
from ..runtime.processes import processes

logger = logging.getLogger(__name__)

SAVE_STEPS, SCORED_EPOCHS = 250, 7

_RUN_FILE = "run.json"


class SaveRegularly(TrainerCallback):
    """Saves within long epochs too, and scores and saves only some of many short epochs."""

    def on_step_end(self, args: Any, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        # At an epoch's end, Trainer saves after evaluating, and so records the score.
        if state.global_step % SAVE_STEPS == 0 and state.epoch % 1:
            control.should_save = True

    def on_epoch_end(self, args: Any, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        is_short, is_last = state.max_steps < SAVE_STEPS * state.num_train_epochs, state.global_step >= state.max_steps
        if is_short and not is_last and round(state.epoch) % max(1, state.num_train_epochs // SCORED_EPOCHS):
            control.should_save = control.should_evaluate = False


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
