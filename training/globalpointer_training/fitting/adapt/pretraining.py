"""The masked-LM and next-sentence tasks, through the stock `Trainer`."""

import inspect
import logging
import math
import threading
from collections import Counter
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
from modeling_globalpointer.nn.deberta import keep_rows_in_reach
from modeling_globalpointer.nn.kernels import attention_for_any_shape
from modeling_globalpointer.text.pairs import CONTEXT
from modeling_globalpointer.text.settings import SPLIT_SETTINGS
from modeling_globalpointer.text.spans import PADDING
from modeling_globalpointer.text.tokens import knows_unspaced_words

from ...analysis.token_splits import AT_PUNCTUATION
from ...core.errors import InputError
from ...core.model_folders import UNFINISHED_RUN, replacing_model
from ...formats.texts import TextReader
from ...runtime.model_files import loading, read_config
from ...runtime.pretrained import from_pretrained, load_config, load_tokenizer, quietly, save_model, training_tokenizer
from ...runtime.processes import processes
from ..data.tokenization import machine_statistics
from ..data.windows import LengthBatches, window_lengths
from ..options import TrainingOptions
from ..recipe import Recipe, Statistics
from ..run import train_or_resume
from ..trainer import SaveRegularly, command_trainer, recipe_keywords, with_checked_precision
from .masking import Masker, RawWindows

logger = logging.getLogger(__name__)

# `evaluate()` before `train()` would let several processes drift apart.
_EVALUATION = {"eval_strategy": "epoch", "eval_on_start": True, "per_device_eval_batch_size": 1}


class Pretraining:
    """An encoder's raw windows, and its training on them. A config with a context adds the next-sentence task."""

    def __init__(
        self, encoder: str, config: Any, whole_words: bool, reader: TextReader, scratch: Path, options: TrainingOptions
    ) -> None:
        self._encoder, self._config, self._options, self._has_pairs = encoder, config, options, bool(config.context)
        self._tokenizer, self._lacks_capitals = training_tokenizer(encoder, config, options.lowercase)
        self._whole_words = whole_words
        with loading(encoder):
            self._masker = Masker(self._tokenizer, whole_words)
        pair_seed = options.seed if self._has_pairs else None
        self._windows = RawWindows(reader, self._tokenizer, config, scratch / "windows", pair_seed)

    def statistics(self) -> Statistics:
        lengths = Counter(window_lengths(self._windows.train).tolist())
        machine = machine_statistics(self._config, self._options.precision)
        return Statistics(
            encoder=str(self._encoder), lacks_capitals=self._lacks_capitals, window_lengths=lengths, **machine
        )

    @quietly()
    @attention_for_any_shape()
    def run(self, recipe: Recipe, output: Path) -> dict[str, Any]:
        set_seed(recipe.seed)
        windows, masker = self._windows, self._masker
        model, has_heads = _load_with_heads(self._encoder, self._has_pairs)
        recipe = with_checked_precision(recipe, model, windows.train, masker)
        batches = LengthBatches(windows.train, recipe.max_batch_tokens)
        untrained = set() if has_heads else set(model.parameters()) - set(model.base_model.parameters())
        keywords = recipe_keywords(recipe, batches, untrained, output / UNFINISHED_RUN, _EVALUATION) | {
            "model": model,
            "eval_dataset": masker.fixed_batches(windows.held_out, recipe.batch_size, recipe.max_batch_tokens),
            "data_collator": lambda items: masker(_windows_in(items)),
        }
        trainer = command_trainer(keywords)
        trainer.add_callback(SaveRegularly())
        identity = recipe.as_dict() | {"whole_word_mask": self._whole_words, "data": windows.digest}
        train_or_resume(trainer, output, identity, self._options.overwrite)
        before, after = _held_out_losses(trainer)
        accuracy = {"next_sentence_accuracy": _next_sentence_accuracy(trainer)} if self._has_pairs else {}
        if has_heads and before > math.log(len(self._tokenizer) * (1 + self._has_pairs)):
            logger.warning(
                f"The masked-LM head of {self._encoder} did worse than chance, so it was not usable as it came."
            )
        self._save(model, output)
        counts = {"windows": len(windows.train), "held_out_windows": len(windows.held_out)}
        return {"loss_before": before, "loss_after": after, **accuracy, **counts}

    def _save(self, model: PreTrainedModel, output: Path) -> None:
        if processes().is_main_process:
            model.config.update({name: getattr(self._config, name) for name in SPLIT_SETTINGS})  # For fine-tuning.
            model.config.max_seq_length = getattr(self._config.text_config, "max_seq_length", None)
            with replacing_model(output) as draft:
                save_model(model, self._tokenizer, draft)
        processes().wait_for_everyone()


def _windows_in(items: list[Any]) -> list[dict[str, Any]]:
    """An item of the held-out data is a whole batch."""
    return [window for item in items for window in (item if isinstance(item, list) else [item])]


def window_config(
    encoder: str, settings: dict[str, Any], next_sentence: bool, context: str | None, context_length: int | None
) -> PreTrainedConfig:
    settings = settings | {"window_overlap": 0}
    config = load_config(encoder, **settings)
    is_open = "split_tokens" not in settings and "split_tokens" not in read_config(encoder)
    if is_open and knows_unspaced_words(load_tokenizer(encoder, config)):
        config = load_config(encoder, **(settings := AT_PUNCTUATION._asdict() | settings))
    if not next_sentence:
        return config
    with_head = MODEL_FOR_PRETRAINING_MAPPING.get(type(config.text_config), None)
    if with_head is None or "next_sentence_label" not in inspect.signature(with_head.forward).parameters:
        raise InputError(
            f"{encoder} has no next-sentence head: BERT has one, but {config.text_config.model_type} does not. "
            "Leave out --next-sentence."
        )
    length = context_length or cast(int, config.window_length) // 2
    return load_config(encoder, **settings, context=context or CONTEXT, context_length=length)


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
    keep_rows_in_reach(model.base_model)
    guess_only_hidden_tokens(model)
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


def guess_only_hidden_tokens(model: PreTrainedModel) -> None:
    """The loss stays the same. With a multilingual vocabulary, scoring every token is more work than the encoder's."""
    call = threading.local()  # nn.DataParallel runs each GPU's share of a batch in a thread.

    def keep_labels(_: Any, arguments: Any, inputs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        call.is_hidden = inputs["labels"] != PADDING
        return arguments, inputs | {"labels": inputs["labels"][call.is_hidden][None]}

    def keep_states(_: Any, arguments: Any, output: Any) -> None:
        if (is_hidden := vars(call).pop("is_hidden", None)) is not None:  # Or else the encoder was called alone.
            output.last_hidden_state = output.last_hidden_state[is_hidden][None]

    model.register_forward_pre_hook(keep_labels, with_kwargs=True)
    model.base_model.register_forward_hook(keep_states)
