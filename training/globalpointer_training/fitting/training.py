"""From data to a finished model in one call."""

import logging
import os
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase, set_seed

from modeling_globalpointer.settings import ModelSettings

from ..analysis.reports import describe_window, find_faults, summarise_data
from ..analysis.token_coverage import TokenCoverage
from ..core.model_folders import UNFINISHED_RUN, check_output_folder, replacing_model, scratch_folder
from ..core.outputs import Source
from ..formats.reading import DocumentReader
from ..runtime.pretrained import load_config, load_model, load_tokenizer, quietly
from ..runtime.processes import processes, refuse_shared_stdin
from .card import model_card
from .checking import each_source, held_out_readers, inspect, open_settings
from .kept_types import types_to_keep, with_kept_types
from .lora import add_lora
from .options import RecipeOptions, TrainOptions
from .recipe import build_trainer, final_scores, recipe_of
from .resuming import train_or_resume
from .sharing import add_endpoint_files, create_repository, upload
from .spool import Spool, encode_windows

logger = logging.getLogger(__name__)

_UNALIGNED_SHOWN = 5


@quietly()
def train(data: Any, output: Source, **keywords: Any) -> dict[str, Any] | None:
    """Check the data, train, and save the model with its card. A killed run resumes when it is repeated.

    Args:
        data: Any source that `read_documents` takes, or a list of paths. It need not fit in memory.
        output: The model's folder.

    Returns:
        The scores on `eval_data`, if it was given. Without it, the last epoch is kept.
    """
    options, folder, state = TrainOptions.parse(keywords), Path(output), processes()
    options.pin_encoder()
    readers, eval_readers = [DocumentReader(source, options) for source in each_source(data)], held_out_readers(options)
    sources = [reader.source for reader in (*readers, *eval_readers)]
    check_output_folder(folder, options.overwrite, *sources)
    refuse_shared_stdin(*sources)

    with scratch_folder(folder, f"scratch-{state.process_index}") as scratch:
        documents = Spool(readers, scratch / "train", options.types_per_file)
        held_out = Spool(eval_readers, scratch / "eval", options.types_per_file) if eval_readers else None
        kept = types_to_keep(options.encoder, documents)
        taught = with_kept_types(documents, kept, options)
        model, tokenizer, report = _checked_model(documents, held_out, kept, options)
        windows = encode_windows(taught, tokenizer, model.config, scratch / "train.arrow")
        eval_windows = held_out and encode_windows(held_out, tokenizer, model.config, scratch / "eval.arrow")
        merge_lora = add_lora(model, options.lora_rank) if options.lora else None
        trainer = build_trainer(model, tokenizer, windows, eval_windows, options, folder / UNFINISHED_RUN)
        repository = options.push_to_hub
        if repository and state.is_main_process:
            repository = create_repository(repository, options.private)  # Before training, to fail early.

        recipe = recipe_of(options, RecipeOptions)
        settings = {name: getattr(model.config, name) for name in ModelSettings.declared()}
        digests = {"data": documents.digest, "evaluation data": held_out and held_out.digest}
        train_or_resume(trainer, folder, recipe | settings | digests, options.overwrite)
        scores = final_scores(trainer) if held_out else None
        if merge_lora:
            merge_lora()

    if state.is_main_process:
        card = model_card(model.config, repository or os.fspath(output), recipe.pop("encoder"), recipe, report, scores)
        with replacing_model(folder) as draft:
            model.save_pretrained(draft)  # Not `trainer.save_model`, which pickles its arguments.
            tokenizer.save_pretrained(draft)
            add_endpoint_files(draft)
            card.save(draft / "README.md")
        logger.info(f"Saved the {'best' if held_out else 'last'} epoch in {folder}.")
        if repository:
            upload(folder, repository)
    state.wait_for_everyone()
    return scores


def _checked_model(
    documents: Spool, held_out: Spool | None, kept: set[str], options: TrainOptions
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase, dict[str, Any]]:
    """Report the data's faults, then load the encoder with a head for the data's types."""
    settings = options.model_settings() | {"id2label": dict(enumerate(sorted(kept.union(*documents.types))))}
    config = load_config(options.encoder, **settings)
    tokenizer = load_tokenizer(options.encoder, config, options.lowercase)
    left_open = open_settings(options.encoder, settings)
    report = inspect(documents.with_places(), held_out or [], TokenCoverage(tokenizer, config, left_open))
    settings |= {name: report[name] for name in ("split_tokens", "window_length") if name in left_open}
    logger.info(f"Training on {summarise_data(report)}. {describe_window(report)}")
    for fault in find_faults(report, _UNALIGNED_SHOWN):
        logger.warning(fault)
    partial = set.union(*documents.types) - set.intersection(*documents.types)
    if partial and not documents.is_partly_labelled:
        logger.warning(
            f"some files have no entity of the types {sorted(partial)!r:.200}, and will teach that there are none. "
            "If those types were not labelled there, pass --types-per-file."
        )

    set_seed(options.seed)
    model = load_model(options.encoder, **settings)
    if held_out:
        for fault in find_faults(
            inspect(held_out.with_places(), [], TokenCoverage(tokenizer, model.config)), _UNALIGNED_SHOWN
        ):
            logger.warning(f"in the evaluation data, {fault}")
    return model, tokenizer, report
