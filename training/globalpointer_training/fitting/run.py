"""From a recipe and documents to a saved model, through the stock `Trainer`."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from torch import nn
from transformers import EvalPrediction, PreTrainedModel, PreTrainedTokenizerBase, Trainer, set_seed

from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.nn.kernels import attention_for_any_shape
from modeling_globalpointer.text.settings import Settings
from modeling_globalpointer.text.windows import Window
from modeling_globalpointer.torch_backend import TorchBackend

from ..analysis.scores import NO_GROUP, Tally
from ..core.document import Document
from ..core.model_folders import UNFINISHED_RUN, replacing_model
from ..core.outputs import Source
from ..runtime.comparison import side_by_side
from ..runtime.devices import HALF_DTYPES
from ..runtime.model_files import read_config
from ..runtime.pretrained import load_model, quietly, save_model
from ..runtime.processes import processes
from .card import model_card
from .data.spool import Spool
from .data.windows import encode_windows, token_ids
from .embeddings import only_rows_in_use
from .lora import add_lora
from .metrics import SpanMetrics
from .options import TrainingOptions
from .recipe import Recipe
from .resuming import SaveRegularly, train_or_resume
from .sharing import create_repository, upload
from .trainer import build_trainer, integrations

logger = logging.getLogger(__name__)


class Fitted(NamedTuple):
    model: PreTrainedModel
    recipe: Recipe
    scores: dict[str, Any] | None


@dataclass
class Run:
    """
    Args:
        start: The encoder or the model whose weights it starts from.
        options: They say where the model goes. All else is in the recipe.
        rehearsed: Made-up texts, on which an update is held to the old model.
    """

    start: Source
    tokenizer: PreTrainedTokenizerBase
    held_out: Spool | None
    output: Path
    scratch: Path
    options: TrainingOptions
    rehearsed: Sequence[Window] = ()

    def __post_init__(self) -> None:
        self.report_to = integrations(self.options.report_to)
        name = self.options.push_to_hub  # It is made now, to fail early.
        self.repository = name and processes().is_main_process and create_repository(name, self.options.private)

    @quietly()
    @attention_for_any_shape()
    def fit(
        self, recipe: Recipe, documents: Iterable[Document], data: dict[str, Any] | None = None, weights: Any = None
    ) -> Fitted:
        """Train a model. With digests of its `data` the run is scored and can be resumed. Without, it is a draft.

        Args:
            weights: The state dict of an earlier draft to go on from.
        """
        set_seed(recipe.seed)
        model, held_out = _prepared_model(self.start, recipe), self.held_out if data else None
        if weights:
            model.load_state_dict(weights)
        windows = encode_windows(documents, self.tokenizer, model.config, self.scratch)
        eval_windows = held_out and encode_windows(held_out, self.tokenizer, model.config, self.scratch)
        in_use = token_ids(windows) | token_ids(eval_windows or windows) | {self.tokenizer.pad_token_id or 0}
        in_use.update(*(window.input_ids for window in self.rehearsed))
        with only_rows_in_use(model, in_use):
            merge_lora = add_lora(model, recipe.lora_rank) if recipe.lora else None
            old = Settings.from_saved(read_config(self.start)) if recipe.update else None
            checkpoints, report_to = self.output / UNFINISHED_RUN, self.report_to if data else ()
            trainer = build_trainer(
                model, self.tokenizer, windows, eval_windows, recipe, checkpoints, report_to, old, self.rehearsed
            )
            if data:
                identity = recipe.as_dict() | data | {"evaluation data": held_out and held_out.digest}
                train_or_resume(trainer, self.output, identity, self.options.overwrite)
            else:
                trainer.args.save_strategy = "no"
                trainer.remove_callback(SaveRegularly)
                trainer.train()
            scores = _final_scores(trainer) if held_out else None
            if merge_lora:
                merge_lora()
        fitted = Fitted(trainer.accelerator.unwrap_model(model, keep_fp32_wrapper=False), recipe, scores)
        return fitted._replace(scores=self._rescored(fitted))

    def predictor(self, fitted: Fitted) -> Predictor:
        backend = TorchBackend(fitted.model, HALF_DTYPES.get(fitted.recipe.precision))
        return Predictor(backend, self.tokenizer, fitted.model.config)

    def _rescored(self, fitted: Fitted) -> dict[str, Any] | None:
        """The Trainer knows neither markets nor the words that a cover needs, so those models are scored again."""
        predictor = self.predictor(fitted)
        if not (fitted.scores and self.held_out and (predictor.market_key or predictor.settings.overlap == "cover")):
            return fitted.scores
        overall, markets = Tally(), defaultdict[str, Tally](Tally)
        for _, [judged] in side_by_side([predictor], self.held_out.with_places(), self.held_out.name):
            for tally in (overall, markets[predictor.pair(judged.document).market or NO_GROUP]):
                tally.add(judged.predicted.keys(), judged.gold)
        per_market = {"markets": {name: markets[name].scores() for name in sorted(markets)}}
        return fitted.scores | overall.scores() | (per_market if predictor.market_key else {})

    def save(self, fitted: Fitted, data: dict[str, Any], **sections: Any) -> None:
        """`data` is the report of `check`, and `sections` go into the card."""
        if processes().is_main_process:
            model, recipe, scores = fitted
            name = self.repository or str(self.output)
            card = model_card(model.config, name, recipe.encoder, recipe.as_dict(), data, scores, **sections)
            with replacing_model(self.output) as draft:
                save_model(model, self.tokenizer, draft)
                card.save(draft / "README.md")
            logger.info(
                f"Saved the {'best' if self.held_out and recipe.keeps_best_epoch else 'last'} epoch in {self.output}."
            )
            if self.repository:
                upload(self.output, self.repository)
        processes().wait_for_everyone()


def _prepared_model(start: Source, recipe: Recipe) -> PreTrainedModel:
    model = load_model(start, **recipe.config(), calibration=None)
    for module in model.modules():
        if isinstance(module, nn.Dropout) and not recipe.dropout:
            module.p = 0
    return model


def _final_scores(trainer: Trainer) -> dict[str, Any]:
    """The scores per type of the model as it now is, on the trainer's evaluation data."""
    output = trainer.predict(trainer.eval_dataset)
    return SpanMetrics(trainer.model.config).scores(EvalPrediction(output.predictions, output.label_ids))
