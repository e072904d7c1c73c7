"""The default recipe, as arguments for the stock `Trainer`."""

import math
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

from ..formats.options import ReadingOptions
from ..runtime.devices import pick_precision
from ..runtime.processes import processes
from .batches import LengthBatches, join_batches, window_lengths
from .metrics import SpanMetrics
from .options import RecipeOptions, ScheduleOptions
from .progress import TrainingProgress
from .resuming import SaveRegularly

MIN_STEPS, MAX_EPOCHS = 600, 60
FEW_WINDOWS = 500  # Below this, half the batch size and half the passes give as many steps for half the work.
BASE_LEARNING_RATE, BASE_WIDTH, MAX_LEARNING_RATE = 4e-5, 768, 1e-3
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
    train_windows: Dataset,
    eval_windows: Dataset | None,
    options: RecipeOptions,
    checkpoints: Path,
) -> Trainer:
    """A trainer that is ready to run. The choices that it makes are filled in to `options`."""
    if options.lora:
        options.learning_rate = options.learning_rate or MAX_LEARNING_RATE
    if _is_few(train_windows, options) and "freeze_embeddings" not in options.given():
        options.freeze_embeddings = True
    batches = plan_batches(train_windows, options, model.config)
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
            "metric_for_best_model": "joint_f1" if model.config.relation_types else "f1",
        }
    collate = DataCollatorForGlobalPointer(tokenizer, model.config, sparse=True)
    return make_trainer(
        model,
        batches,
        options,
        checkpoints,
        evaluation,
        eval_dataset=eval_windows,
        data_collator=lambda items: collate(join_batches(items)),
        compute_metrics=SpanMetrics(model.config),
    )


def make_trainer(
    model: PreTrainedModel,
    batches: LengthBatches,
    options: ScheduleOptions,
    checkpoints: Path,
    evaluation: dict[str, Any],
    **parts: Any,
) -> Trainer:
    """What fine-tuning and adapting share. `evaluation` goes to `TrainingArguments`, and `parts` to `Trainer`."""
    arguments = _WholeBatchArguments(
        str(checkpoints),
        num_train_epochs=options.epochs,
        per_device_train_batch_size=1,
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


def plan_batches(windows: Dataset, options: ScheduleOptions, config: PreTrainedConfig) -> LengthBatches:
    """Deal the batches, and fill in the options that were left to the data and the encoder."""
    state = processes()
    gpus = max(1, torch.cuda.device_count()) if state.num_processes == 1 else 1  # Those that Trainer will take.
    is_few = _is_few(windows, options)
    options.batch_size //= 1 + is_few
    batches = LengthBatches(windows, gpus * options.batch_size, gpus * options.max_batch_tokens)
    steps_per_epoch = math.ceil(len(batches) / state.num_processes / options.accumulation_steps)
    # A small set needs more passes to move the encoder at all, and a narrow encoder needs a higher rate.
    enough = min(MAX_EPOCHS // (1 + is_few), math.ceil(MIN_STEPS / steps_per_epoch))
    options.epochs = options.epochs or max(options.least_epochs, enough)
    rate = options.rate_factor * BASE_LEARNING_RATE * (BASE_WIDTH / config.text_config.hidden_size) ** 2
    options.learning_rate = options.learning_rate or min(MAX_LEARNING_RATE, rate)
    options.precision = pick_precision(options.precision, state.device)
    return batches


def recipe_of(options: ScheduleOptions, kind: type[ScheduleOptions]) -> dict[str, Any]:
    """The options of the class `kind` that decide what is learned, for the card and for resuming."""
    others = {*ReadingOptions.declared(), "overwrite"}
    return {name: getattr(options, name) for name in kind.declared() if name not in others}


def _is_few(windows: Dataset, options: ScheduleOptions) -> bool:
    return len(windows) < FEW_WINDOWS and not options.given().keys() & {"batch_size", "epochs"}


def _optimizer(model: PreTrainedModel, options: ScheduleOptions) -> torch.optim.Optimizer:
    groups: list[dict[str, Any]] = []
    pretrained = set(model.base_model.parameters())
    for is_pretrained, rate in ((True, options.learning_rate), (False, options.head_learning_rate)):
        trained = [w for w in model.parameters() if w.requires_grad and (w in pretrained) == is_pretrained]
        groups += [
            {"params": [weight for weight in trained if weight.dim() > 1], "lr": rate, "weight_decay": WEIGHT_DECAY},
            {"params": [weight for weight in trained if weight.dim() <= 1], "lr": rate, "weight_decay": 0.0},
        ]
    return torch.optim.AdamW(groups, fused=True)
