"""Continued pre-training of an encoder on raw text, as a masked language model."""

import logging
import math
import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from transformers import AutoModelForMaskedLM, PreTrainedModel, Trainer, set_seed

from modeling_globalpointer.loading import refuse_random_weights, unloaded_weights

from . import resuming
from .batches import LengthBatches, join_batches
from .errors import InputError
from .formats.reading import DocumentReader
from .masking import Masker, RawWindows
from .models import load_config, load_tokenizer, loading
from .options import ADAPTING_EPOCHS, DEFAULT_ENCODER, TrainingOptions
from .processes import processes, refuse_shared_stdin
from .recipe import fill_in, make_trainer

logger = logging.getLogger(__name__)

_TRAINING_OPTIONS = (
    *("epochs", "batch_size", "max_batch_tokens", "accumulation_steps", "learning_rate", "precision", "seed"),
    *("gradient_checkpointing", "lowercase", "window_length", "split_tokens"),
)


def adapt(
    data: Any,
    output: str | os.PathLike[str],
    *,
    encoder: str = DEFAULT_ENCODER,
    whole_word_mask: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Adapt an encoder to unlabelled texts, and save it for `train`. A killed run resumes when it is repeated.

    Args:
        data: Any source that `predict` takes. It need not fit in memory.
        whole_word_mask: Whether a word's tokens are chosen together.
        options: Those of `globalpointer adapt`, by the names that `train` and `read_documents` give them.

    Returns:
        `loss_before` and `loss_after` on the same masks, and the counts of `windows` and `held_out_windows`.
    """
    given = {name: options.pop(name) for name in _TRAINING_OPTIONS if name in options}
    given["epochs"] = given.get("epochs") or ADAPTING_EPOCHS
    settings = TrainingOptions(**given, encoder=encoder, window_overlap=0)
    folder, reader = Path(output), DocumentReader(data, **options, annotated=False)
    resuming.check_output(folder, overwrite)
    refuse_shared_stdin(data)
    config = load_config(encoder, **settings.model_settings())
    tokenizer = load_tokenizer(encoder, config, settings.lowercase)
    with loading(encoder):
        masker = Masker(tokenizer, whole_word_mask)

    with resuming.scratch_folder(folder) as scratch:
        windows = RawWindows(reader, tokenizer, config, scratch / "windows.arrow")
        set_seed(settings.seed)
        model, has_head = _load_masked_model(encoder)
        batches = LengthBatches(windows.train, settings.batch_size, settings.max_batch_tokens)
        settings = fill_in(settings, config, len(batches))
        if has_head:
            settings = replace(settings, head_learning_rate=settings.learning_rate or 0)
        trainer = make_trainer(
            model,
            batches,
            settings,
            folder / resuming.CHECKPOINTS,
            # `evaluate()` before `train()` would let several processes drift apart.
            {"eval_strategy": "epoch", "eval_on_start": True, "per_device_eval_batch_size": 1},
            eval_dataset=masker.fixed_batches(windows.held_out, settings.batch_size, settings.max_batch_tokens),
            data_collator=lambda items: masker(join_batches(items)),
        )
        run = asdict(settings) | {"data": windows.digest, "whole_word_mask": whole_word_mask}
        resuming.train_or_resume(trainer, folder, run, overwrite)
        before, after = _held_out_losses(trainer)

    if has_head and before > math.log(len(tokenizer)):
        logger.warning(f"The masked-LM head of {encoder} did worse than chance, so it was not usable as it came.")
    if processes().is_main_process:
        model.config.split_tokens = config.split_tokens  # Fine-tuning then splits alike.
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        resuming.end_run(folder)
    processes().wait_for_everyone()
    counts = {"windows": len(windows.train), "held_out_windows": len(windows.held_out)}
    return {"loss_before": before, "loss_after": after, **counts}


def _load_masked_model(encoder: str) -> tuple[PreTrainedModel, bool]:
    with loading(encoder):
        try:
            model, info = AutoModelForMaskedLM.from_pretrained(
                encoder, dtype="float32", output_loading_info=True, trust_remote_code=False
            )
        except ValueError as error:
            if "Unrecognized configuration class" not in str(error):
                raise
            raise InputError(f"{encoder} is not a BERT-like encoder. Adapt the encoder first, then train.") from None
        missing = unloaded_weights(info)
        refuse_random_weights(encoder, (key for key in missing if key.startswith(f"{model.base_model_prefix}.")))
    if missing:
        logger.warning(
            f"{encoder} has no usable masked-LM head, as is usual for sentence encoders and for the discriminators of "
            "ELECTRA and DeBERTa-v3. A new one is trained, which takes much text and may harm the encoder: "
            "compare F1 with and without adapting."
        )
    return model, not missing


def _held_out_losses(trainer: Trainer) -> tuple[float, float]:
    """A resumed run has the history of its first start."""
    losses = [log["eval_loss"] for log in trainer.state.log_history if "eval_loss" in log]
    return losses[0], losses[-1]
