"""A model with its recipe and its documents, as parts for the stock `Trainer`."""

import logging
import os
import sys
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from datasets import Dataset
from huggingface_hub import ModelCard
from torch import nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase, TrainerCallback, set_seed
from transformers.trainer import TRAINING_ARGS_NAME

from modeling_globalpointer import DataCollatorForGlobalPointer
from modeling_globalpointer.answers.plan import PredictionOptions
from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.nn.kernels import attention_for_any_shape
from modeling_globalpointer.text.settings import Threshold
from modeling_globalpointer.torch_backend import TorchBackend
from modeling_globalpointer.workarounds import calling_trainer, remove_old_code_after_push

from ..analysis.scores import NO_GROUP, Tally
from ..core.document import Document, gold_relations, gold_spans, is_annotated
from ..core.errors import InputError
from ..core.kept_labels import commit_labels, labels_folder, labels_within, stage_labels
from ..core.model_folders import CARD, CONFIG, list_as_own, refuse_users_files, replacing_model
from ..core.outputs import Source
from ..runtime.devices import HALF_DTYPES
from ..runtime.pretrained import load_model, quietly, save_model
from ..runtime.sharding import find_entities
from .card import model_card
from .data.spool import Spool
from .data.windows import LengthBatches, encode_windows, window_lengths
from .embeddings import OnlyRowsInUse
from .lora import Lora
from .metrics import SpanMetrics
from .recipe import Recipe
from .trainer import SaveRegularly, command_trainer, recipe_keywords, with_checked_precision
from .update.averaging import Averaging, untrained_weights
from .update.update import Update

logger = logging.getLogger(__name__)


class Job:
    """A model that is about to be trained, with all that its `Trainer` needs. `prepare` makes one.

    Args:
        start: The encoder or the model whose weights it starts from.
        documents: They are read once, when they are first needed.
        weights: The state dict of an earlier draft to go on from.
    """

    def __init__(
        self,
        recipe: Recipe,
        tokenizer: PreTrainedTokenizerBase,
        start: Source,
        scratch: Path,
        documents: Iterable[Document],
        held_out: Spool | None = None,
        update: Update | None = None,
        weights: dict[str, Any] | None = None,
    ) -> None:
        self.recipe, self.tokenizer, self.held_out = recipe, tokenizer, held_out
        self.scores: dict[str, Any] | None = None  # On the held-out documents, once training has ended.
        self.data_report: dict[str, Any] = {"per_type": {}}  # These two go into the card.
        self.card_sections: dict[str, Any] = {}
        self._start, self._scratch, self._documents, self._weights = start, scratch, documents, weights
        self._update = update if recipe.update else None
        self._followed, self._scored_with = recipe, ""
        self._lora: list[TrainerCallback] = []

    @cached_property
    def model(self) -> PreTrainedModel:
        return self._load_model()

    def _load_model(self) -> PreTrainedModel:
        recipe = self.recipe
        set_seed(recipe.seed)
        model = load_model(self._start, **recipe.config(), calibration=None)
        if self._weights:
            model.load_state_dict(self._weights)
        for module in model.modules():
            if isinstance(module, nn.Dropout) and not recipe.dropout:
                module.p = 0
        if recipe.freeze_embeddings:
            model.get_input_embeddings().requires_grad_(False)
        if recipe.freeze_old_types:
            for weight in set(model.head.parameters()) - self._untrained(model).keys():
                weight.requires_grad_(False)
        self._lora = [Lora(model, recipe.lora_rank)] if recipe.lora else []
        return model

    def _untrained(self, model: PreTrainedModel) -> dict[nn.Parameter, Any]:
        if self._update:
            return untrained_weights(model, self._update.old.settings)
        return dict.fromkeys(set(model.parameters()) - set(model.base_model.parameters()))

    def _encoded(self, documents: Iterable[Document]) -> Dataset:
        return encode_windows(documents, self.tokenizer, self.model.config, self._scratch)

    @cached_property
    def _windows(self) -> tuple[Dataset, Dataset | None, float]:
        """Those that every epoch reads, and those of which it replays a share."""
        if self._update is None:
            return self._encoded(self._documents), None, 0
        windows, replay = (
            self._encoded(self._update.with_old_answers(self._documents)),
            self._update.replay(self.recipe),
        )
        return (windows, self._encoded(replay), self.recipe.replayed / len(replay)) if replay else (windows, None, 0)

    @cached_property
    def _eval_windows(self) -> Dataset:
        windows = self._encoded(self.held_out or ())
        return windows.select(window_lengths(windows).argsort(kind="stable"))

    @cached_property
    def _rows_in_use(self) -> OnlyRowsInUse:
        return OnlyRowsInUse(LengthBatches(self._windows[0], 1, self._windows[1]).token_ids())

    def training_keywords(self, output_dir: Source, **arguments: Any) -> dict[str, Any]:
        """The keywords of a `Trainer` that trains the model, and leaves its saving to the caller."""
        (windows, replay, share), model = self._windows, self.model
        collator = DataCollatorForGlobalPointer(self.tokenizer, model.config, sparse=True)
        if not arguments.keys() & HALF_DTYPES:
            self.recipe = self._followed = with_checked_precision(self.recipe, model, windows, collator)
        recipe = self.recipe
        # A batch size that a user gives to Trainer means what it always does, unless the limit is the user's too.
        is_unlimited = "per_device_train_batch_size" in arguments and recipe.reasons["max_batch_tokens"] != "as given"
        batches = LengthBatches(
            windows, sys.maxsize // 1024 if is_unlimited else recipe.max_batch_tokens, replay, share
        )
        untrained = self._untrained(model)
        keywords = recipe_keywords(recipe, batches, untrained, output_dir, self._schedule(arguments) | arguments)
        callbacks = [*keywords["callbacks"], self._rows_in_use, *self._lora]
        if self._update and (recipe.averaging or recipe.freeze_old_types):
            callbacks.append(Averaging(untrained, recipe.averaging))
        if not any(name.startswith(("eval_st", "save_st")) for name in arguments):
            callbacks.append(SaveRegularly())
        metrics = _HeldOutMetrics(self, self._eval_windows if self.held_out else None)
        return keywords | {
            "model": model,
            "processing_class": self.tokenizer,
            "data_collator": collator,
            "eval_dataset": metrics.windows,
            "compute_metrics": metrics,
            "callbacks": [*callbacks, metrics, _Lifecycle(self)],
        }

    def trainer_keywords(self, output_dir: Source, **arguments: Any) -> dict[str, Any]:
        """The keywords of a stock `Trainer`, whose `save_model` and `push_to_hub` then give whole models with a card.

        Args:
            arguments: Any keywords of `TrainingArguments`. They override the recipe's.
        """
        # Pushes in mid-training would replace a model in use with a half-trained one, and add a pickle.
        keywords = self.training_keywords(output_dir, **{"hub_strategy": "end"} | arguments)
        return keywords | {"callbacks": [*keywords["callbacks"], _Saving(self, "hub_strategy" not in arguments)]}

    def _schedule(self, given: dict[str, Any]) -> dict[str, Any]:
        """When to score and to save. To keep the best checkpoint, Trainer must do both at the same steps."""
        steps = given.get("eval_steps") or given.get("save_steps")
        named = (given.get(name) for name in ("eval_strategy", "save_strategy"))
        strategy = next((each for each in named if each in ("steps", "epoch")), "steps" if steps else "epoch")
        own: dict[str, Any] = {"save_strategy": strategy} | (
            {"save_steps": steps, "eval_steps": steps} if steps else {}
        )
        if not self.held_out:
            return own
        recipe, longest = self.recipe, int(window_lengths(self._eval_windows).max())
        is_in_step = given.get("eval_strategy", strategy) == strategy == given.get("save_strategy", strategy)
        return own | {
            "eval_strategy": strategy,
            "per_device_eval_batch_size": max(1, 2 * min(recipe.batch_size, recipe.max_batch_tokens // longest)),
            "load_best_model_at_end": recipe.keeps_best_epoch and is_in_step,
            "metric_for_best_model": "joint_f1" if self.model.config.relation_types else "f1",
        }

    @quietly()
    def draft(self, recipe: Recipe, documents: Iterable[Document], weights: dict[str, Any] | None = None) -> "Job":
        """Train another model from the same start, which only labels texts for this one."""
        draft = Job(recipe, self.tokenizer, self._start, self._scratch, documents, None, self._update, weights)
        command_trainer(draft.training_keywords(self._scratch, save_strategy="no", disable_tqdm=True)).train()
        return draft

    def predictor(self, threshold: Threshold | None = None) -> Predictor:
        backend = TorchBackend(self.model, HALF_DTYPES.get(self._followed.precision))
        return Predictor(backend, self.tokenizer, self.model.config, PredictionOptions(threshold=threshold))

    def held_out_scores(self) -> dict[str, Any]:
        """Those of the pipeline's answers: to whole texts, with their markets' types and thresholds."""
        config, overall, relations, markets = self.model.config, Tally(), Tally(), defaultdict[str, Tally](Tally)
        for document, answer in find_entities(self.predictor(), self.held_out or ()):
            spans = {span for span in answer.spans if is_annotated(document, span.label)}
            for tally in (overall, markets[answer.pair.market or NO_GROUP]):
                tally.add(spans, gold_spans(document))
            if config.relation_types and (gold := gold_relations("a held-out document", document)) is not None:
                relations.add((each for each in answer.relations or () if {each.head, each.tail} <= spans), gold.keys())
        scores = overall.scores() | ({"relations": relations.scores()} if config.relation_types else {})
        return scores | (
            {"markets": {name: markets[name].scores() for name in sorted(markets)}} if config.market else {}
        )

    def begin(self, args: Any, epochs: float) -> None:
        """Note the recipe as the Trainer really follows it."""
        self.scores, self._followed = (
            None,
            replace(
                self.recipe,
                epochs=epochs,
                batch_size=args.per_device_train_batch_size,
                accumulation_steps=args.gradient_accumulation_steps,
                learning_rate=args.learning_rate,
                precision="bf16" if args.bf16 else "fp16" if args.fp16 else "fp32",
                seed=args.seed,
            ),
        )

    def finish(self) -> None:
        """Every process calls it when training has ended."""
        self.scores = self.held_out_scores() if self.held_out else None
        self._scored_with = self._settings()

    def _settings(self) -> str:
        return repr([getattr(self.model.config, name) for name in (*self.recipe.config(), "calibration")])

    def card(self, name: str, metadata: dict[str, Any] | None = None) -> ModelCard:
        """`name` is what the model is loaded by. It has no scores if a setting has changed since they were measured."""
        recipe, scores = self._followed, self.scores if self._scored_with == self._settings() else None
        parts = self.model.config, name, recipe.encoder, recipe.as_dict(), self.data_report, scores
        return model_card(*parts, **self.card_sections, given=metadata)

    def labels(self) -> Path | None:
        """A folder with what is to be kept beside the model."""
        return None

    def save(self, folder: Path, card: ModelCard, with_labels: bool = True) -> None:
        """The model, its card and its kept labels replace those that were there, together or not at all."""
        labels = self.labels() if with_labels else None
        with replacing_model(folder, labels) as draft:
            save_model(self.model, self.tokenizer, draft)
            card.save(draft / CARD)
        if labels:
            _say_where_labels_are(folder)


def _say_where_labels_are(model: Path) -> None:
    logger.info(f"Its labels are kept in {labels_folder(model)}, for its updates. They are never uploaded or exported.")


class _HeldOutMetrics(SpanMetrics, TrainerCallback):
    """The pipeline's scores for the job's own evaluation data. Other windows are scored as `SpanMetrics` does."""

    def __init__(self, job: Job, windows: Dataset | None) -> None:
        super().__init__(job.model.config)
        self._job, self.windows, self._is_held_out = job, windows, False

    def on_prediction_step(self, *args: Any, eval_dataloader: Any, **kwargs: Any) -> None:
        self._is_held_out = self.windows is not None and eval_dataloader.dataset is self.windows

    def scores(self, evaluation: Any) -> dict[str, Any]:
        return self._job.held_out_scores() if self._is_held_out else super().scores(evaluation)


class _Lifecycle(TrainerCallback):
    def __init__(self, job: Job) -> None:
        self._job, self._contexts = job, ExitStack()

    def on_init_end(self, *args: Any, model: PreTrainedModel, **kwargs: Any) -> None:
        trainer = calling_trainer()
        if trainer.is_fsdp_enabled or trainer.is_deepspeed_enabled:
            raise InputError(
                "Several processes train only with DDP, where each has the whole model: not with FSDP or DeepSpeed."
            )
        self._job.model = model  # A user may have put in another.

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._contexts.enter_context(attention_for_any_shape())
        self._job.begin(args, state.num_train_epochs if args.max_steps > 0 else args.num_train_epochs)

    def on_train_end(self, *args: Any, **kwargs: Any) -> None:
        self._contexts.close()
        self._job.finish()


class _Saving(TrainerCallback):
    """Makes what a user's Trainer saves and pushes a whole model: with our card and the kept labels, and no pickle."""

    def __init__(self, job: Job, pushes_at_end: bool) -> None:
        self._job, self._pushes_at_end = job, pushes_at_end
        self._metadata: dict[str, Any] = {}  # Such as a licence. A later `save_model` may push again without it.

    def on_init_end(self, *args: Any, **kwargs: Any) -> None:
        self._trainer = trainer = calling_trainer()
        if trainer.args.should_save:
            refuse_users_files(Path(trainer.args.output_dir))
        remove_old_code_after_push(trainer)
        self._stock_save = trainer.save_model
        trainer.save_model, trainer.create_model_card = self._save_model, self._create_model_card

    def on_train_end(self, args: Any, *_: Any, **kwargs: Any) -> None:
        if args.push_to_hub and self._pushes_at_end:
            self._trainer.push_to_hub(revision=args.hub_revision)
        # For whoever saves the model with its own `save_pretrained`. Another model's labels are left alone.
        elif args.should_save and not Path(args.output_dir, CONFIG).exists() and (labels := self._job.labels()):
            stage_labels(Path(args.output_dir), labels)
            commit_labels(Path(args.output_dir))
            _say_where_labels_are(Path(args.output_dir))

    def on_push_begin(self, args: Any, state: Any, *_: Any, **kwargs: Any) -> None:
        if kept := labels_within(Path(args.output_dir)):
            raise InputError(
                f"All of {args.output_dir} would be pushed, and {kept} holds training texts. Move it away."
            )
        if self._trainer.is_in_train and args.should_save:  # Trainer adds only a checkpoint's weights and config.
            self._save_model(_internal_call=True)

    def _save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        trainer, args = self._trainer, self._trainer.args
        folder, pushed = Path(output_dir or args.output_dir), Path(args.output_dir).resolve()
        is_inside = folder.resolve() != pushed and folder.resolve().is_relative_to(pushed)
        if args.should_save:
            if isinstance(trainer.model, PreTrainedModel):
                self._job.save(folder, self._card(folder), with_labels=not is_inside)
            else:  # Such as a model that the user has wrapped with peft.
                self._stock_save(os.fspath(folder), _internal_call=True)
            (folder / TRAINING_ARGS_NAME).unlink(missing_ok=True)
            if is_inside and not _internal_call and self._job.labels():
                logger.warning(
                    f"No labels are kept beside {folder}, since a push would upload all of {args.output_dir}."
                )
        if args.push_to_hub and not _internal_call:
            trainer.push_to_hub(commit_message="Model save", revision=args.hub_revision)

    def _create_model_card(self, **metadata: Any) -> None:
        if self._trainer.is_world_process_zero():
            folder = Path(self._trainer.args.output_dir)
            self._metadata |= {name: value for name, value in metadata.items() if value}
            self._card(folder).save(folder / CARD)
            list_as_own(folder, CARD)

    def _card(self, folder: Path) -> ModelCard:
        return self._job.card(self._trainer.hub_model_id or str(folder), self._metadata)
