"""A recipe as keywords for the stock `Trainer`, for any model."""

import re
import sys
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import torch
from tqdm.auto import tqdm
from transformers import Trainer, TrainerCallback, TrainerControl, TrainerState, TrainingArguments
from transformers.trainer_callback import PrinterCallback, ProgressCallback

from ..core.errors import InputError
from ..core.outputs import Source
from ..runtime.devices import checked_precision
from ..runtime.processes import processes
from .data.windows import LengthBatches
from .recipe import Recipe

WARMUP_SHARE, WEIGHT_DECAY = 0.1, 0.01
SAVE_STEPS, SCORED_EPOCHS = 250, 7

# Transformers 5.27 renamed it, and warns of the old name.
_CHECKPOINTING = (
    f"{'activation' if hasattr(TrainingArguments, 'activation_checkpointing') else 'gradient'}_checkpointing"
)
_LAYER = re.compile(r"\blayers?\.(\d+)\.")
_SHOWN = {"loss": "training loss", "eval_f1": "F1 on the evaluation data", "eval_relation_f1": "F1 of its relations"}


def with_checked_precision(recipe: Recipe, model: Any, windows: Any, collate: Any) -> Recipe:
    """Half precision that was chosen for the user stays only if a first batch agrees with float32."""
    if recipe.precision == "fp32" or recipe.reasons["precision"] == "as given":
        return recipe
    batch = collate([windows[index] for index in range(min(len(windows), recipe.batch_size))])
    if checked_precision(recipe.precision, model.to(processes().device).base_model, batch) == recipe.precision:
        return recipe
    reason = f"{recipe.precision} disagreed with it on a first batch"
    return replace(recipe, precision="fp32", reasons={**recipe.reasons, "precision": reason})


def recipe_keywords(
    recipe: Recipe, batches: LengthBatches, untrained: Collection[Any], output: Source, arguments: dict[str, Any]
) -> dict[str, Any]:
    """All but the model and its collator.

    Args:
        untrained: The weights that get the head's rate.
        arguments: Keywords of `TrainingArguments`, which override the recipe's.
    """
    own = {
        "num_train_epochs": recipe.epochs,
        "per_device_train_batch_size": recipe.batch_size,
        "train_sampling_strategy": "sequential",  # The batches are shuffled already.
        "gradient_accumulation_steps": recipe.accumulation_steps,
        "learning_rate": recipe.learning_rate,
        "warmup_steps": WARMUP_SHARE,
        "weight_decay": WEIGHT_DECAY,
        "use_cpu": processes().device.type == "cpu",
        "seed": recipe.seed,
        "save_strategy": "epoch",
        "save_total_limit": 2,
        "logging_strategy": "steps" if "logging_steps" in arguments else "epoch",
        "logging_nan_inf_filter": False,
        "remove_unused_columns": False,
        "report_to": "none",
    }
    if recipe.gradient_checkpointing and "gradient_checkpointing" not in arguments:
        own[_CHECKPOINTING] = True
    if recipe.precision != "fp32" and not any(arguments.get(name) for name in ("bf16", "fp16")):
        own[recipe.precision] = True
    args = TrainingArguments(str(output), **own | arguments)
    batches.deal(args)
    optimizer = RatesByLayer(args, untrained, recipe)
    return {
        "args": args,
        "train_dataset": batches,
        "optimizer_cls_and_kwargs": (lambda: optimizer, {}),  # Trainer calls a factory with the model.
        "callbacks": [batches, optimizer],
    }


class RatesByLayer(TrainerCallback):
    """Makes the optimizer that the `TrainingArguments` describe, whose rate is that of the encoder's middle.

    The rate rises from the embeddings to the top layer, and the `untrained` weights have their own.
    """

    def __init__(self, args: TrainingArguments, untrained: Collection[Any], recipe: Recipe) -> None:
        self._args, self._untrained, self._recipe = args, untrained, recipe

    def on_init_end(self, args: TrainingArguments, *_: Any, **kwargs: Any) -> None:
        self._args = args  # A user may have put in others.

    def __call__(self, model: Any) -> torch.optim.Optimizer:
        args, recipe = self._args, self._recipe
        groups: dict[tuple[float, float], list[Any]] = {(args.learning_rate, args.weight_decay): []}  # It is logged.
        heights = _heights(model.base_model)
        for weight in (weight for weight in model.parameters() if weight.requires_grad):
            rate = args.learning_rate * recipe.layer_rate_spread ** heights.get(weight, 0)
            rate = recipe.head_learning_rate if weight in self._untrained else rate
            groups.setdefault((rate, args.weight_decay if weight.dim() > 1 else 0.0), []).append(weight)
        kind, keywords = Trainer.get_optimizer_cls_and_kwargs(args, model)
        return kind(
            [{"params": own, "lr": lr, "weight_decay": decay} for (lr, decay), own in groups.items()], **keywords
        )


def _heights(encoder: torch.nn.Module) -> dict[torch.nn.Parameter, float]:
    """From −1 for the embeddings to 1 for the top layer. Weights that belong to neither are left out."""
    named = list(encoder.named_parameters())
    layers = {weight: int(found[1]) + 1 for name, weight in named if (found := _LAYER.search(name))}
    layers |= {weight: 0 for name, weight in named if layers and "embeddings" in name.split(".")}
    top = max(layers.values(), default=1)
    return {weight: 2 * layer / top - 1 for weight, layer in layers.items()}


class SaveRegularly(TrainerCallback):
    """Saves within long epochs too, and scores and saves only some of many short epochs."""

    def on_step_end(self, args: Any, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        # At an epoch's end, Trainer saves after evaluating, and so records the score.
        if args.save_strategy == "epoch" and state.global_step % SAVE_STEPS == 0 and state.epoch % 1:
            control.should_save = True

    def on_epoch_end(self, args: Any, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        is_short, is_last = state.max_steps < SAVE_STEPS * state.num_train_epochs, state.global_step >= state.max_steps
        if is_short and not is_last and round(state.epoch) % max(1, state.num_train_epochs // SCORED_EPOCHS):
            control.should_save = control.should_evaluate = False


def command_trainer(keywords: dict[str, Any]) -> Trainer:
    """A stock `Trainer` that shows its progress on stderr, since stdout is for a command's results."""
    # Given a tokenizer, Trainer would warn that the encoder's config does not name its special tokens.
    trainer = Trainer(**keywords | {"processing_class": None})
    trainer.remove_callback(PrinterCallback if trainer.args.disable_tqdm else ProgressCallback)
    trainer.add_callback(TrainingProgress())
    return trainer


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
