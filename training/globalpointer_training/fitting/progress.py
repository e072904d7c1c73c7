"""Progress of a training run, on stderr."""

import sys
from typing import Any

from tqdm.auto import tqdm
from transformers import TrainerCallback, TrainerState

from ..core.errors import InputError

_SHOWN = {"loss": "training loss", "eval_f1": "F1 on the evaluation data", "eval_relation_f1": "F1 of its relations"}


class TrainingProgress(TrainerCallback):
    """A bar on a terminal, and a line for each epoch."""

    def on_train_begin(self, args: Any, state: TrainerState, control: Any, model: Any, **kwargs: Any) -> None:
        hidden = None if state.is_world_process_zero else True
        self._last_weight = [weight for weight in model.parameters() if weight.requires_grad][-1]
        self._bar = tqdm(total=state.max_steps, initial=state.global_step, desc="Training", disable=hidden)

    def on_step_end(self, args: Any, state: TrainerState, control: Any, **kwargs: Any) -> None:
        self._bar.update()
        if not self._last_weight.isfinite().all():
            raise InputError("Training diverged. Lower --learning-rate, or use --precision fp32.")

    def on_log(self, args: Any, state: TrainerState, control: Any, logs: dict[str, float], **kwargs: Any) -> None:
        for key, name in _SHOWN.items():
            if key in logs and state.is_world_process_zero:
                tqdm.write(f"Epoch {state.epoch:.0f}/{state.num_train_epochs}: {name} {logs[key]:.4f}", sys.stderr)

    def on_train_end(self, args: Any, state: TrainerState, control: Any, **kwargs: Any) -> None:
        self._bar.close()
