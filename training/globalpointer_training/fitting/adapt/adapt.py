"""Continued pre-training of an encoder on raw text, with BERT's own tasks."""

from pathlib import Path
from typing import Any

from modeling_globalpointer.text.options import option
from modeling_globalpointer.text.settings import TOKEN_SETTINGS, ModelSettings

from ...core.errors import InputError
from ...core.outputs import Source
from ...core.signatures import group, with_options
from ...formats.options import ReadingOptions, claim_revision
from ...formats.texts import TextReader
from ..options import DATA_OPTIONS, DEFAULT_ENCODER, TrainingOptions
from ..recipe import choose_adapting_recipe
from ..workspace import workspace

_FINE_TUNING_OPTIONS = (
    *DATA_OPTIONS,
    "recipe",
    "freeze_embeddings",
    "lora",
    "lora_rank",
    "report_to",
    "push_to_hub",
    "private",
)


@with_options
def adapt(
    data: Any,
    output: Source,
    *,
    encoder: str | None = option(None, f"the encoder to adapt (default: {DEFAULT_ENCODER})", metavar="NAME"),
    whole_word_mask: bool = option(False, "choose all the tokens of a word together"),
    next_sentence: bool = option(False, "also learn whether a second segment follows the first, as BERT did"),
    context: str | None = option(None, "take that segment from this key, not from the next sentence", metavar="KEY"),
    context_length: int | None = option(None, "the most tokens of that segment (default: half of a window)"),
    training: TrainingOptions = group(without=_FINE_TUNING_OPTIONS),
    tokens: ModelSettings = group(*TOKEN_SETTINGS),
    reading: ReadingOptions,
) -> dict[str, Any]:
    """Adapt an encoder to unlabelled texts, and save it for `train`. A killed run resumes when it is repeated.

    Args:
        data: Any source that `predict` takes. It need not fit in memory.

    Returns:
        `loss_before` and `loss_after` on the same masks, and the counts of `windows` and `held_out_windows`. With
        `next_sentence`, the loss is that of both tasks, and `next_sentence_accuracy` is on the held-out pairs.
    """
    from .pretraining import Pretraining, window_config

    if (context or context_length) and not next_sentence:
        raise InputError("--context and --context-length apply only with --next-sentence.")
    encoder, reading = claim_revision(encoder, reading)
    encoder, reader = encoder or DEFAULT_ENCODER, TextReader(data, reading)
    with workspace(output, training.overwrite, [data]) as scratch:
        config = window_config(encoder, tokens.given(), next_sentence, context, context_length)
        pretraining = Pretraining(encoder, config, whole_word_mask, reader, scratch, training)
        recipe = choose_adapting_recipe(pretraining.statistics(), training.given())
        return pretraining.run(recipe, Path(output))
