"""A recipe as arguments for the stock `Trainer`."""

import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from transformers import PreTrainedModel, PreTrainedTokenizerBase, Trainer, TrainingArguments
from transformers.integrations import TensorBoardCallback, get_reporting_integration_callbacks
from transformers.trainer_callback import PrinterCallback

from modeling_globalpointer import DataCollatorForGlobalPointer
from modeling_globalpointer.text.settings import Settings
from modeling_globalpointer.text.windows import Window

from ..core.errors import InputError
from ..runtime.devices import gpus_of_process
from ..runtime.processes import processes
from .data.windows import LengthBatches, join_batches, window_lengths
from .metrics import SpanMetrics
from .progress import TrainingProgress
from .recipe import Recipe
from .resuming import SaveRegularly
from .update.holding import Averaging, Rehearsal, Sharpening, freeze_settled, old_weights, untrained_weights

WARMUP_SHARE = 0.1
WEIGHT_DECAY = 0.01

# Transformers 5.27 renamed it, and warns of the old name.
_CHECKPOINTING = (
    f"{'activation' if hasattr(TrainingArguments, 'activation_checkpointing') else 'gradient'}_checkpointing"
)


class _WholeBatchArguments(TrainingArguments):
    """An item of `LengthBatches` is a whole batch, also where nn.DataParallel shares it among several GPUs."""

    @property
    def train_batch_size(self) -> int:
        return 1


def build_trainer(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    windows: Dataset,
    eval_windows: Dataset | None,
    recipe: Recipe,
    checkpoints: Path,
    report_to: Sequence[str] = (),
    old: Settings | None = None,
    rehearsed: Sequence[Window] = (),
) -> Trainer:
    """For a GlobalPointer model. `old` is the model that it updates, and `rehearsed` stands in for that one's data."""
    if recipe.freeze_embeddings:
        model.get_input_embeddings().requires_grad_(False)
    evaluation: dict[str, Any] = {}
    if eval_windows is not None:
        lengths = window_lengths(eval_windows)
        eval_windows = eval_windows.select(lengths.argsort(kind="stable"))
        longest_batch = min(recipe.batch_size, recipe.max_batch_tokens // int(lengths.max()))
        evaluation = {
            "per_device_eval_batch_size": max(1, 2 * longest_batch),
            "eval_strategy": "epoch",
            "load_best_model_at_end": recipe.keeps_best_epoch,
            "metric_for_best_model": "joint_f1" if model.config.relation_types else "f1",
        }
    collate = DataCollatorForGlobalPointer(tokenizer, model.config, sparse=True)
    untrained = untrained_weights(model, old) if old else {}
    if old:
        freeze_settled(model, untrained, recipe.trained_layers)
    trainer = make_trainer(
        model,
        set(model.parameters()) - untrained.keys() if old else set(model.base_model.parameters()),
        windows,
        recipe,
        checkpoints,
        evaluation | {"report_to": list(report_to)},
        eval_dataset=eval_windows,
        data_collator=lambda items: collate(join_batches(items)),
        compute_metrics=SpanMetrics(model.config),
    )
    if old:
        start = old_weights(model)
        trainer.add_callback(Averaging(start, untrained, recipe.averaging))
        if recipe.sharpness != 1:
            trainer.add_callback(Sharpening(model.head, recipe.sharpness))
        if rehearsed:
            trainer.add_callback(Rehearsal(model, start, rehearsed, recipe.rehearsal_weight, recipe.trained_layers))
    return trainer


def make_trainer(
    model: PreTrainedModel,
    pretrained: Collection[torch.nn.Parameter],
    windows: Dataset,
    recipe: Recipe,
    checkpoints: Path,
    keywords: dict[str, Any],
    **parts: Any,
) -> Trainer:
    """The weights that are not `pretrained` get the head's rate.

    Args:
        keywords: More keywords for `TrainingArguments`.
        parts: More keywords for `Trainer`.
    """
    gpus = gpus_of_process()
    batches = LengthBatches(windows, gpus * recipe.batch_size, gpus * recipe.max_batch_tokens)
    arguments = _WholeBatchArguments(
        str(checkpoints),
        num_train_epochs=recipe.epochs,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=recipe.accumulation_steps,
        **{_CHECKPOINTING: recipe.gradient_checkpointing},
        learning_rate=recipe.learning_rate,
        warmup_steps=WARMUP_SHARE,
        bf16=recipe.precision == "bf16",
        fp16=recipe.precision == "fp16",
        use_cpu=processes().device.type == "cpu",
        seed=recipe.seed,
        save_strategy="epoch",
        logging_strategy="epoch",
        logging_nan_inf_filter=False,
        save_total_limit=2,
        remove_unused_columns=False,
        disable_tqdm=True,
        **{"report_to": "none"} | keywords,
    )
    trainer = Trainer(
        model,
        arguments,
        train_dataset=batches,
        optimizers=(_optimizer(model.to(arguments.device), pretrained, recipe), None),
        callbacks=[batches, SaveRegularly(), TrainingProgress()],
        **parts,
    )
    trainer.remove_callback(PrinterCallback)  # It prints to stdout, which is for results.
    for callback in trainer.callback_handler.callbacks:
        if isinstance(callback, TensorBoardCallback):  # Its default lies among the checkpoints, which go at the end.
            callback.logging_dir = callback.logging_dir or str(
                checkpoints.parent / "runs" / time.strftime("%Y%m%d-%H%M%S")
            )
    return trainer


def integrations(names: str | Sequence[str] | None) -> list[str]:
    """Trainer's integrations, checked before any work."""
    wanted = [name for name in ([names] if isinstance(names, str) else names or ()) if name != "none"]
    try:
        for callback in get_reporting_integration_callbacks(wanted):
            callback()
    except (ImportError, RuntimeError, ValueError) as error:
        raise InputError(f"Cannot report to {', '.join(wanted)}: {error}") from None
    return wanted


def _optimizer(model: PreTrainedModel, pretrained: Collection[Any], recipe: Recipe) -> torch.optim.Optimizer:
    groups: list[dict[str, Any]] = []
    for is_pretrained, rate in ((True, recipe.learning_rate), (False, recipe.head_learning_rate)):
        trained = [w for w in model.parameters() if w.requires_grad and (w in pretrained) == is_pretrained]
        groups += [
            {"params": [weight for weight in trained if weight.dim() > 1], "lr": rate, "weight_decay": WEIGHT_DECAY},
            {"params": [weight for weight in trained if weight.dim() <= 1], "lr": rate, "weight_decay": 0.0},
        ]
    return torch.optim.AdamW(groups, fused=True)
