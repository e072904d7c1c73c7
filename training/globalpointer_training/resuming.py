"""What a killed run leaves in its output folder, and how the next one picks it up."""

import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transformers import Trainer, TrainerCallback, TrainerControl, TrainerState

from .errors import InputError
from .processes import processes

logger = logging.getLogger(__name__)

CHECKPOINTS = "unfinished-run"
SAVE_STEPS = 250

_RUN_FILE = "run.json"
_MODEL_FILES = ("config.json", "model.safetensors", "model.onnx", "README.md")


class SaveRegularly(TrainerCallback):
    """Saves within long epochs too, and not after every one of many short epochs unless it may be the best."""

    def on_step_end(self, args: Any, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        # At an epoch's end, Trainer saves after evaluating, and so records the score.
        if state.global_step % SAVE_STEPS == 0 and state.epoch % 1:
            control.should_save = True

    def on_epoch_end(self, args: Any, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        is_short = state.max_steps < SAVE_STEPS * state.num_train_epochs
        if is_short and not control.should_evaluate and round(state.epoch) % max(1, state.num_train_epochs // 4):
            control.should_save = False


def refuse_to_replace(output: Path) -> None:
    if present := [name for name in _MODEL_FILES if (output / name).exists()]:
        raise InputError(f"{output} already holds {present[0]}. Choose another folder, or pass --overwrite.")


def check_output(output: Path, overwrite: bool) -> None:
    if not overwrite and not _is_unfinished(output):
        refuse_to_replace(output)


def train_or_resume(trainer: Trainer, output: Path, run: dict[str, Any], overwrite: bool) -> None:
    """Go on from the last checkpoint of this same run, which `run` describes by its options and data."""
    state = processes()
    run = run | {"number of processes": state.num_processes}
    checkpoint = _find_checkpoint(output, run, overwrite)
    state.wait_for_everyone()
    if checkpoint:
        logger.info(f"Resuming from {checkpoint}.")
    elif state.is_main_process:
        _begin_run(output, run)
    state.wait_for_everyone()
    trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))


@contextmanager
def scratch_folder(output: Path) -> Iterator[Path]:
    """A folder on the output's disk: the system's own may be small, or held in memory."""
    is_new = not output.exists()
    folder = output / f".scratch-{processes().process_index}"  # A killed run's is taken over, not left behind.
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        if is_new and not any(output.iterdir()):
            output.rmdir()


def _is_unfinished(output: Path) -> bool:
    return (output / CHECKPOINTS / _RUN_FILE).exists()


def _find_checkpoint(output: Path, run: dict[str, Any], overwrite: bool) -> Path | None:
    folders = (output / CHECKPOINTS).glob("checkpoint-*")
    whole = [folder for folder in folders if _is_whole(folder)] if _is_unfinished(output) else []
    if not whole:
        return None
    earlier = json.loads((output / CHECKPOINTS / _RUN_FILE).read_text("utf-8"))
    changed = [name for name in run if earlier.get(name) != run[name]]
    if changed and not overwrite:
        raise InputError(
            f"{output} holds an unfinished run with other {', '.join(changed)}. "
            "Repeat its command to resume it, or pass --overwrite to start again."
        )
    return None if changed else max(whole, key=lambda folder: int(folder.name.rpartition("-")[2]))


def _begin_run(output: Path, run: dict[str, Any]) -> None:
    end_run(output)
    (output / CHECKPOINTS).mkdir(parents=True)
    (output / CHECKPOINTS / _RUN_FILE).write_text(json.dumps(run), "utf-8")


def end_run(output: Path) -> None:
    if (output / CHECKPOINTS).exists():
        shutil.rmtree(output / CHECKPOINTS)


def _is_whole(checkpoint: Path) -> bool:
    """Trainer writes its state last."""
    try:
        json.loads((checkpoint / "trainer_state.json").read_text("utf-8"))
    except (FileNotFoundError, json.JSONDecodeError):
        return False
    return True
