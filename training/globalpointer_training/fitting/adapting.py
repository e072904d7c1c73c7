"""Continued pre-training of an encoder on raw text, with BERT's own tasks."""

import inspect
import logging
import math
from pathlib import Path
from typing import Any, cast

import torch
from transformers import (
    MODEL_FOR_PRETRAINING_MAPPING,
    AutoModelForMaskedLM,
    AutoModelForPreTraining,
    PreTrainedConfig,
    PreTrainedModel,
    Trainer,
    set_seed,
)

from modeling_globalpointer.loading import refuse_random_weights, unloaded_weights
from modeling_globalpointer.pairs import CONTEXT
from modeling_globalpointer.settings import TokenSettings

from ..core.errors import InputError
from ..core.model_folders import UNFINISHED_RUN, check_output_folder, replacing_model, scratch_folder
from ..core.outputs import Source
from ..formats.texts import TextReader
from ..runtime.model_files import loading
from ..runtime.pretrained import from_pretrained, load_config, load_tokenizer, quietly
from ..runtime.processes import processes, refuse_shared_stdin
from .batches import join_batches
from .masking import Masker, RawWindows
from .options import AdaptOptions
from .recipe import make_trainer, plan_batches, recipe_of
from .resuming import train_or_resume

logger = logging.getLogger(__name__)

EPOCHS = 3


@quietly()
def adapt(data: Any, output: Source, **keywords: Any) -> dict[str, Any]:
    """Adapt an encoder to unlabelled texts, and save it for `train`. A killed run resumes when it is repeated.

    Args:
        data: Any source that `predict` takes. It need not fit in memory.

    Returns:
        `loss_before` and `loss_after` on the same masks, and the counts of `windows` and `held_out_windows`. With
        `next_sentence`, the loss is that of both tasks, and `next_sentence_accuracy` is on the held-out pairs.
    """
    options, folder, state = AdaptOptions.parse(keywords), Path(output), processes()
    options.pin_encoder()
    encoder, options.epochs = options.encoder, options.epochs or EPOCHS
    check_output_folder(folder, options.overwrite, data)
    refuse_shared_stdin(data)
    config = _window_config(options)
    tokenizer = load_tokenizer(encoder, config, options.lowercase)
    with loading(encoder):
        masker = Masker(tokenizer, options.whole_word_mask)

    with scratch_folder(folder, f"scratch-{state.process_index}") as scratch:
        set_seed(options.seed)
        pair_seed = options.seed if options.next_sentence else None
        reader = TextReader(data, options)
        windows = RawWindows(reader, tokenizer, config, scratch / "windows", pair_seed)
        model, has_head = _load_with_heads(encoder, options.next_sentence)
        batches = plan_batches(windows.train, options, config)
        if has_head:
            options.head_learning_rate = options.learning_rate or 0
        trainer = make_trainer(
            model,
            batches,
            options,
            folder / UNFINISHED_RUN,
            # `evaluate()` before `train()` would let several processes drift apart.
            {"eval_strategy": "epoch", "eval_on_start": True, "per_device_eval_batch_size": 1},
            eval_dataset=masker.fixed_batches(windows.held_out, options.batch_size, options.max_batch_tokens),
            data_collator=lambda items: masker(join_batches(items)),
        )
        train_or_resume(trainer, folder, recipe_of(options, AdaptOptions) | {"data": windows.digest}, options.overwrite)
        before, after = _held_out_losses(trainer)
        accuracy = {"next_sentence_accuracy": _next_sentence_accuracy(trainer)} if options.next_sentence else {}

    if has_head and before > math.log(len(tokenizer) * (1 + options.next_sentence)):
        logger.warning(f"The masked-LM head of {encoder} did worse than chance, so it was not usable as it came.")
    if state.is_main_process:
        model.config.split_tokens = config.split_tokens  # Fine-tuning then splits alike.
        model.config.max_seq_length = getattr(config.text_config, "max_seq_length", None)
        with replacing_model(folder) as draft:
            model.save_pretrained(draft)
            tokenizer.save_pretrained(draft)
    state.wait_for_everyone()
    counts = {"windows": len(windows.train), "held_out_windows": len(windows.held_out)}
    return {"loss_before": before, "loss_after": after, **accuracy, **counts}


def _window_config(options: AdaptOptions) -> PreTrainedConfig:
    settings = options.given(TokenSettings) | {"window_overlap": 0}
    config = load_config(options.encoder, **settings)
    if not options.next_sentence:
        if options.context or options.context_length:
            raise InputError("--context and --context-length apply only with --next-sentence.")
        return config
    with_head = MODEL_FOR_PRETRAINING_MAPPING.get(type(config.text_config), None)
    if with_head is None or "next_sentence_label" not in inspect.signature(with_head.forward).parameters:
        raise InputError(
            f"{options.encoder} has no next-sentence head: BERT has one, but {config.text_config.model_type} does not. "
            "Leave out --next-sentence."
        )
    length = options.context_length or cast(int, config.window_length) // 2
    return load_config(options.encoder, **settings, context=options.context or CONTEXT, context_length=length)


def _load_with_heads(encoder: str, next_sentence: bool) -> tuple[PreTrainedModel, bool]:
    """The model, and whether its heads came trained."""
    kind = AutoModelForPreTraining if next_sentence else AutoModelForMaskedLM
    with loading(encoder):
        try:
            model, info = from_pretrained(kind, encoder, dtype="float32", output_loading_info=True)
        except ValueError as error:
            if "Unrecognized configuration class" not in str(error):
                raise
            raise InputError(f"{encoder} is not a BERT-like encoder. Adapt the encoder first, then train.") from None
        missing = unloaded_weights(info)
        in_encoder = (key for key in missing if key.startswith(f"{model.base_model_prefix}."))
        refuse_random_weights(encoder, (key for key in in_encoder if ".pooler." not in key))
    if any("seq_relationship" in key or ".pooler." in key for key in missing):
        logger.warning(f"{encoder} was saved without its next-sentence head, so a new one is trained.")
    if any("seq_relationship" not in key and ".pooler." not in key for key in missing):
        logger.warning(
            f"{encoder} has no usable masked-LM head, as is usual for sentence encoders and for the discriminators of "
            "ELECTRA and DeBERTa-v3. A new one is trained, which takes much text and may harm the encoder: "
            "compare F1 with and without adapting."
        )
    return model, not missing


@torch.no_grad()
def _next_sentence_accuracy(trainer: Trainer) -> float:
    """On the held-out pairs, with their masks."""
    model, hits = trainer.model.eval(), []
    for windows in trainer.eval_dataset:
        batch = {name: tensor.to(model.device) for name, tensor in trainer.data_collator(windows).items()}
        hits += (model(**batch).seq_relationship_logits.argmax(-1) == batch["next_sentence_label"][:, 0]).tolist()
    return sum(hits) / len(hits)


def _held_out_losses(trainer: Trainer) -> tuple[float, float]:
    """A resumed run has the history of its first start."""
    losses = [log["eval_loss"] for log in trainer.state.log_history if "eval_loss" in log]
    return losses[0], losses[-1]
