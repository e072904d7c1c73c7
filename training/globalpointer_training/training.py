"""From data to a finished model in one call."""

import logging
import os
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase, set_seed

from modeling_globalpointer import AutoModelForGlobalPointerNER

from . import resuming
from .card import model_card
from .checking import eval_reader, inspect
from .documents import find_labels
from .formats.reading import DocumentReader
from .lora import add_lora
from .models import has_fixed_splitting, load_config, load_tokenizer, loading
from .options import TrainingOptions
from .processes import processes, refuse_shared_stdin
from .reach import Reach
from .recipe import build_trainer, final_scores
from .reports import find_faults, summarise_data
from .sharing import create_repository, upload
from .spool import Spool

logger = logging.getLogger(__name__)

_UNALIGNED_SHOWN = 5


def train(
    data: Any,
    output: str | os.PathLike[str],
    *,
    eval_data: Any = None,
    eval_split: str | None = None,
    overwrite: bool = False,
    push_to_hub: str | None = None,
    private: bool | None = None,
    **options: Any,
) -> dict[str, Any] | None:
    """Check the data, train, and save the model with its card. A killed run resumes when it is repeated.

    Args:
        data: Any source that `read_documents` takes, or a list of paths. It need not fit in memory.
        output: The model's folder.
        eval_data: The data by which the best epoch is chosen. Without it, the last is kept.
        overwrite: Whether a finished model, or another unfinished run, may be replaced.
        push_to_hub: A repository to upload the model to, such as "you/model".
        options: The fields of `TrainingOptions` and the options of `read_documents`.

    Returns:
        The scores on `eval_data`, if it was given.
    """
    own = {field.name for field in fields(TrainingOptions)}
    settings = TrainingOptions(**{name: value for name, value in options.items() if name in own})
    reading = {name: value for name, value in options.items() if name not in own}
    folder, state = Path(output), processes()
    resuming.check_output(folder, overwrite)
    sources, eval_sources = _sources(data), [] if eval_data is None else _sources(eval_data)
    refuse_shared_stdin(*sources, *eval_sources)

    with resuming.scratch_folder(folder) as scratch:
        readers = [DocumentReader(source, **reading) for source in sources]
        eval_readers = [eval_reader(source, eval_split, reading) for source in eval_sources]
        documents = Spool(readers, scratch / "train", settings.types_per_file)
        held_out = Spool(eval_readers, scratch / "eval", settings.types_per_file) if eval_readers else None
        model, tokenizer, report = _checked_model(documents, held_out, settings)
        windows = documents.windows(tokenizer, model.config), held_out and held_out.windows(tokenizer, model.config)
        merge_lora = add_lora(model, settings.lora_rank) if settings.lora else None
        trainer, settings = build_trainer(model, tokenizer, *windows, settings, folder / resuming.CHECKPOINTS)
        if push_to_hub and state.is_main_process:
            push_to_hub = create_repository(push_to_hub, private)  # Before training, to fail early.

        digests = {"data": documents.digest, "evaluation data": held_out and held_out.digest}
        resuming.train_or_resume(trainer, folder, asdict(settings) | digests, overwrite)
        scores = final_scores(trainer) if held_out else None
        if merge_lora:
            merge_lora()

    if state.is_main_process:
        # Not `trainer.save_model`, which pickles its arguments.
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        facts = {name: value for name, value in asdict(settings).items() if name != "encoder"}
        card = model_card(model.config, push_to_hub or os.fspath(output), settings.encoder, facts, report, scores)
        card.save(folder / "README.md")
        resuming.end_run(folder)
        logger.info(f"Saved the {'best' if held_out else 'last'} epoch in {folder}.")
        if push_to_hub:
            upload(folder, push_to_hub)
    state.wait_for_everyone()
    return scores


def _sources(data: Any) -> list[Any]:
    is_several = isinstance(data, list | tuple) and data and all(isinstance(item, str | os.PathLike) for item in data)
    return list(data) if is_several else [data]


def _checked_model(
    documents: Spool, held_out: Spool | None, options: TrainingOptions
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase, dict[str, Any]]:
    """Report the data's faults, then load the encoder with a head for the data's types."""
    settings = options.model_settings() | {"id2label": find_labels(documents)}
    config = load_config(options.encoder, **settings)
    tokenizer = load_tokenizer(options.encoder, config, options.lowercase)
    is_open = options.split_tokens is None and not has_fixed_splitting(options.encoder)
    report = inspect(documents.with_places(), held_out or [], Reach(tokenizer, config, choose_splitting=is_open))
    config.split_tokens = settings["split_tokens"] = report["split_tokens"]
    logger.info(f"Training on {summarise_data(report)}.")
    for fault in find_faults(report, _UNALIGNED_SHOWN):
        logger.warning(fault)
    if not documents.is_partly_labelled and (
        partial := set.union(*documents.types) - set.intersection(*documents.types)
    ):
        logger.warning(
            f"some files have no entity of the types {sorted(partial)!r:.200}, and will teach that there are none. "
            "If those types were not labelled there, pass --types-per-file."
        )
    if held_out:
        eval_report = inspect(held_out.with_places(), [], Reach(tokenizer, config))
        for fault in find_faults(eval_report, _UNALIGNED_SHOWN):
            logger.warning(f"in the evaluation data, {fault}")

    set_seed(options.seed)
    with loading(options.encoder):
        return AutoModelForGlobalPointerNER.from_pretrained(options.encoder, **settings), tokenizer, report
