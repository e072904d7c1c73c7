"""The default recipe, as arguments for the stock `Trainer`."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from transformers import (
    EvalPrediction,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
    Trainer,
    TrainingArguments,
)
from transformers.trainer_callback import PrinterCallback

from modeling_globalpointer import DataCollatorForGlobalPointer

from .batches import LengthBatches, join_batches, window_lengths
from .metrics import SpanMetrics
from .options import MODEL_SETTINGS, TrainingOptions
from .precision import pick_precision
from .processes import processes
from .progress import TrainingProgress
from .resuming import SaveRegularly

EPOCHS, MIN_STEPS, MAX_EPOCHS = 6, 600, 60
BASE_LEARNING_RATE, BASE_WIDTH, MAX_LEARNING_RATE = 4e-5, 768, 1e-3
WARMUP_SHARE = 0.1
WEIGHT_DECAY = 0.01

# Transformers 5.27 renamed it, and warns of the old name.
_CHECKPOINTING = (
    f"{'activation' if hasattr(TrainingArguments, 'activation_checkpointing') else 'gradient'}_checkpointing"
)


def build_trainer(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    train_windows: Dataset,
    eval_windows: Dataset | None,
    options: TrainingOptions,
    checkpoints: Path,
) -> tuple[Trainer, TrainingOptions]:
    """Return a trainer that is ready to run, and the options with every choice filled in."""
    batches = LengthBatches(train_windows, options.batch_size, options.max_batch_tokens)
    options = fill_in(options, model.config, len(batches))
    if options.freeze_embeddings:
        model.get_input_embeddings().requires_grad_(False)

    evaluation: dict[str, Any] = {}
    if eval_windows is not None:
        lengths = window_lengths(eval_windows)
        eval_windows = eval_windows.select(lengths.argsort(kind="stable"))
        evaluation = {
            "per_device_eval_batch_size": max(
                1, 2 * min(options.batch_size, options.max_batch_tokens // int(lengths.max()))
            ),
            "eval_strategy": "epoch",
            "load_best_model_at_end": True,
            "metric_for_best_model": "f1",
        }
    collate = DataCollatorForGlobalPointer(tokenizer, model.config, sparse=True)
    trainer = make_trainer(
        model,
        batches,
        options,
        checkpoints,
        evaluation,
        eval_dataset=eval_windows,
        data_collator=lambda items: collate(join_batches(items)),
        compute_metrics=SpanMetrics(model.config),
    )
    return trainer, options


def make_trainer(
    model: PreTrainedModel,
    batches: LengthBatches,
    options: TrainingOptions,
    checkpoints: Path,
    evaluation: dict[str, Any],
    **parts: Any,
) -> Trainer:
    """What fine-tuning and adapting share. `evaluation` goes to `TrainingArguments`, and `parts` to `Trainer`."""
    arguments = TrainingArguments(
        str(checkpoints),
        num_train_epochs=options.epochs,
        per_device_train_batch_size=1,  # An item of `LengthBatches` is a batch.
        gradient_accumulation_steps=options.accumulation_steps,
        **{_CHECKPOINTING: options.gradient_checkpointing},
        learning_rate=options.learning_rate,
        warmup_steps=WARMUP_SHARE,
        bf16=options.precision == "bf16",
        fp16=options.precision == "fp16",
        use_cpu=processes().device.type == "cpu",
        seed=options.seed,
        save_strategy="epoch",
        logging_strategy="epoch",
        logging_nan_inf_filter=False,
        save_total_limit=2,
        remove_unused_columns=False,
        disable_tqdm=True,
        report_to="none",
        **evaluation,
    )
    trainer = Trainer(
        model,
        arguments,
        train_dataset=batches,
        optimizers=(_optimizer(model.to(arguments.device), options), None),
        callbacks=[batches, SaveRegularly(), TrainingProgress()],
        **parts,
    )
    trainer.remove_callback(PrinterCallback)  # It prints to stdout, which is for results.
    return trainer


def final_scores(trainer: Trainer) -> dict[str, Any]:
    """The scores per type of the model as it now is, on the trainer's evaluation data."""
    output = trainer.predict(trainer.eval_dataset)
    return SpanMetrics(trainer.model.config).scores(EvalPrediction(output.predictions, output.label_ids))


def fill_in(options: TrainingOptions, config: PreTrainedConfig, batches: int) -> TrainingOptions:
    """Make the choices that were left to the data and the encoder."""
    state = processes()
    steps_per_epoch = math.ceil(batches / state.num_processes / options.accumulation_steps)
    # A small set needs more passes to move the encoder at all, and a narrow encoder needs a higher rate.
    epochs = min(MAX_EPOCHS, max(EPOCHS, math.ceil(MIN_STEPS / steps_per_epoch)))
    rate = min(MAX_LEARNING_RATE, BASE_LEARNING_RATE * (BASE_WIDTH / config.text_config.hidden_size) ** 2)
    if options.lora:
        rate = MAX_LEARNING_RATE
    return replace(
        options,
        epochs=options.epochs or epochs,
        learning_rate=options.learning_rate or rate,
        precision=pick_precision(options.precision, state.device),
        **{name: getattr(config, name) for name in MODEL_SETTINGS},
    )


def _optimizer(model: PreTrainedModel, options: TrainingOptions) -> torch.optim.Optimizer:
    groups: list[dict[str, Any]] = []
    pretrained = set(model.base_model.parameters())
    for is_pretrained, rate in ((True, options.learning_rate), (False, options.head_learning_rate)):
        trained = [w for w in model.parameters() if w.requires_grad and (w in pretrained) == is_pretrained]
        groups += [
            {"params": [weight for weight in trained if weight.dim() > 1], "lr": rate, "weight_decay": WEIGHT_DECAY},
            {"params": [weight for weight in trained if weight.dim() <= 1], "lr": rate, "weight_decay": 0.0},
        ]
    return torch.optim.AdamW(groups, fused=True)
