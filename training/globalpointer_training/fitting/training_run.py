"""What `train` and `distill` share: from documents to a saved model, through the stock `Trainer`."""

import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from torch import nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase, set_seed

from modeling_globalpointer.settings import ModelSettings

from ..analysis.reports import describe_window, find_faults, summarise_data
from ..analysis.token_coverage import TokenCoverage
from ..core.document import Document, gold_relations
from ..core.errors import InputError
from ..core.model_folders import UNFINISHED_RUN, replacing_model
from ..runtime.pretrained import load_config, load_model, load_tokenizer
from ..runtime.processes import processes
from .card import model_card
from .checking import inspect, open_settings
from .lora import add_lora
from .options import RecipeOptions, TrainOptions
from .recipe import build_trainer, final_scores, recipe_of
from .resuming import SaveRegularly, train_or_resume
from .sharing import create_repository, upload
from .spool import Spool, encode_windows

logger = logging.getLogger(__name__)

_UNALIGNED_SHOWN = 5


@dataclass
class TrainingRun:
    """
    Args:
        encoder: What the model starts from.
        settings: Those of the model that are decided. `check` adds the rest.
    """

    options: TrainOptions
    output: Any
    scratch: Path
    encoder: Any
    settings: dict[str, Any]
    held_out: Spool | None

    def __post_init__(self) -> None:
        self.config = load_config(self.encoder, **self.settings)
        self.tokenizer: PreTrainedTokenizerBase = load_tokenizer(self.encoder, self.config, self.options.lowercase)
        self.repository = self.options.push_to_hub

    def check(self, documents: Iterable[tuple[str, Document]], spool: Spool) -> dict[str, Any]:
        """Report the data's faults, and choose the tokens and windows that suit it."""
        logger.info("\n".join(spool.interpretations))
        left_open, held_out = open_settings(self.encoder, self.settings), self.held_out
        report = inspect(documents, held_out or [], TokenCoverage(self.tokenizer, self.config, left_open))
        if report.get("missing_contexts") == report["documents"] and "context" in self.options.given():
            raise InputError(f"No document of {spool.name} has a context under the key {self.config.context!r}.")
        self.settings |= {name: report[name] for name in ("split_tokens", "window_length") if name in left_open}
        logger.info(f"Training on {summarise_data(report)}. {describe_window(report)}")
        for fault in find_faults(report, _UNALIGNED_SHOWN):
            logger.warning(fault)
        if self.config.relation_types and (lost := report.get("relations_in_no_window")):
            logger.warning(
                f"{lost:,} relations have ends that share no window or match no tokens, and are not learned."
            )
        if held_out:
            for place, document in held_out.with_places() if self.config.relation_types else ():
                gold_relations(place, document)  # A fault is named with its place, before any training.
            coverage = TokenCoverage(self.tokenizer, load_config(self.encoder, **self.settings))
            for fault in find_faults(inspect(held_out.with_places(), [], coverage), _UNALIGNED_SHOWN):
                logger.warning(f"in the evaluation data, {fault}")
        if self.repository and processes().is_main_process:
            self.repository = create_repository(self.repository, self.options.private)  # Now, to fail early.
        return report

    def fit(
        self,
        documents: Iterable[Document],
        options: TrainOptions,
        identity: dict[str, Any] | None,
        dropout: bool = True,
    ) -> "Fitted":
        """Train a model from the encoder. `identity` describes the data of a run that can be resumed."""
        set_seed(options.seed)
        model, tokenizer = load_model(self.encoder, **self.settings), self.tokenizer
        for module in () if dropout else model.modules():
            if isinstance(module, nn.Dropout):
                module.p = 0
        held_out = None if identity is None else self.held_out
        windows = encode_windows(documents, tokenizer, model.config, self.scratch)
        eval_windows = held_out and encode_windows(held_out, tokenizer, model.config, self.scratch)
        merge_lora = add_lora(model, options.lora_rank) if options.lora else None
        trainer = build_trainer(model, tokenizer, windows, eval_windows, options, Path(self.output, UNFINISHED_RUN))
        recipe = recipe_of(options, RecipeOptions)
        if identity is None:
            trainer.args.save_strategy = "no"
            trainer.remove_callback(SaveRegularly)
            trainer.train()
        else:
            settings = {name: getattr(model.config, name) for name in (*ModelSettings.declared(), "relation_types")}
            identity = recipe | settings | identity | {"evaluation data": held_out and held_out.digest}
            train_or_resume(trainer, Path(self.output), identity, options.overwrite)
        scores = final_scores(trainer) if held_out else None
        if merge_lora:
            merge_lora()
        return Fitted(trainer.accelerator.unwrap_model(model, keep_fp32_wrapper=False), recipe, scores)

    def save(self, fitted: "Fitted", data: dict[str, Any], **sections: Any) -> None:
        """`data` is the report of `check`, and `sections` go into the card."""
        if processes().is_main_process:
            model, recipe, scores = fitted
            name = self.repository or os.fspath(self.output)
            card = model_card(model.config, name, recipe.pop("encoder"), recipe, data, scores, **sections)
            with replacing_model(Path(self.output)) as draft:
                model.save_pretrained(draft)  # Not `trainer.save_model`, which pickles its arguments.
                self.tokenizer.save_pretrained(draft)
                card.save(draft / "README.md")
            logger.info(f"Saved the {'best' if self.held_out else 'last'} epoch in {self.output}.")
            if self.repository:
                upload(Path(self.output), self.repository)
        processes().wait_for_everyone()


class Fitted(NamedTuple):
    model: PreTrainedModel
    recipe: dict[str, Any]
    scores: dict[str, Any] | None
