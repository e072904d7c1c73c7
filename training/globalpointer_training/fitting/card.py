"""The card of a trained model."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult, ModelCard, ModelCardData, hf_hub_download, metadata_load
from transformers import PreTrainedConfig, Trainer

from modeling_globalpointer.text.settings import Settings
from modeling_globalpointer.workarounds import remove_old_code_after_push, replace_card_writer

from ..analysis.reports import score_rows
from ..analysis.scores import RATES
from ..core.hub_names import split_revision
from .history import short_name

logger = logging.getLogger(__name__)

_TEMPLATE = Path(__file__).with_name("card.jinja")
_SHOWN_ELSEWHERE = ("encoder", "types", "id2label", "relation_types", "markets", "calibration")
_TRAINER_SETTINGS = (
    *("num_train_epochs", "max_steps", "per_device_train_batch_size", "gradient_accumulation_steps", "optim"),
    *("learning_rate", "lr_scheduler_type", "warmup_steps", "weight_decay", "max_grad_norm", "bf16", "fp16", "seed"),
)
_TAGS = ("globalpointer", "named-entity-recognition", "nested-ner")
_LICENCE_KEYS = ("license", "license_name", "license_link")
_COUNTS = ("documents", "windows", "unaligned", "further_documents", "made_up_texts")


def model_card(
    config: PreTrainedConfig,
    name: str,
    encoder: str,
    settings: Mapping[str, Any],
    data: Mapping[str, Any],
    scores: dict[str, Any] | None,
    teacher: str | None = None,
    comparison: Sequence[Sequence[Any]] = (),
    sources: Sequence[Sequence[Any]] = (),
    given: Mapping[str, Any] | None = None,
) -> ModelCard:
    """
    Args:
        name: What the model is loaded by.
        data: It has `per_type` and any counts of documents and windows.
        scores: They must be those of the config as it is now.
        given: The keywords that `Trainer.push_to_hub` takes for a card, such as `license`.
    """
    given = given or {}
    title = given.get("model_name") or Path(name).resolve().name
    encoder = given.get("finetuned_from") or encoder
    is_on_hub = bool(encoder) and not os.path.exists(encoder)
    counts = [(name.replace("_", " "), data[name]) for name in _COUNTS if name in data]
    counts += [(f"documents labelled by {who}", count) for who, count in data.get("labelled_by", {}).items()]
    types = [(label, data["per_type"].get(label, 0)) for label in config.id2label.values()]
    settings = {**settings, **{field.name: getattr(config, field.name) for field in fields(Settings)}}
    settings |= {f"tuned with {name}": value for name, value in _tuning_aim(config).items()}
    settings = {name: value for name, value in settings.items() if name not in _SHOWN_ELSEWHERE}
    return ModelCard.from_template(
        _metadata(title, encoder, is_on_hub, scores, given),
        str(_TEMPLATE),
        title=_escape(title),
        teacher=teacher and _escape(short_name(teacher)),
        comparison=comparison and _table(comparison),
        sources=sources and _table(_numbered_sources(sources)),
        encoder=_escape(encoder if is_on_hub else Path(encoder).name),
        name=repr(name).replace("`", r"\x60"),
        types=_table([("type", "entities in training"), *types]),
        counts=_table([("training data", "count"), ("entities", sum(data["per_type"].values())), *counts]),
        scores=scores and _table(score_rows(scores)),
        context=config.context and _escape(config.context),
        relations=config.relation_types
        and _table([("relation", "joins"), *map(_joined, config.relation_types.items())]),
        relation_scores=scores
        and "relations" in scores
        and _table(score_rows(scores["relations"], "relation", "relations")),
        market=config.market and _escape(config.market),
        markets=config.markets and _table(_market_rows(config, data, scores)),
        history=(steps := getattr(config, "history", None)) and _table(_history_rows(steps)),
        threshold=_escape(config.threshold),
        calibrated_on=config.calibration and config.calibration["overall"]["texts"],
        settings=_table([("setting", "value"), *settings.items()]),
        versions=", ".join(
            f"{name} {version(name)}" for name in ("globalpointer-transformers", "transformers", "torch")
        ),
    )


def _metadata(title: str, encoder: str, is_on_hub: bool, scores: Any, given: Mapping[str, Any]) -> ModelCardData:
    datasets = _listed(given.get("dataset_tags") or given.get("dataset"))
    # A result belongs to one data set, which is known only if one was named.
    scored_on = (datasets[0], _listed(given.get("dataset") or datasets)[0]) if len(datasets) == 1 else None
    results = [
        EvalResult("token-classification", *scored_on or ("custom", "evaluation data"), rate, round(scores[rate], 4))
        for rate in RATES
        if scores
    ]
    return ModelCardData(
        library_name="transformers",
        pipeline_tag="token-classification",
        tags=[*_TAGS, *_listed(given.get("tags"))],
        language=given.get("language"),
        datasets=datasets or None,
        base_model=split_revision(encoder)[0] if is_on_hub else None,
        model_name=title,
        eval_results=results or None,
        **{"license": given["license"]} if given.get("license") else _licence_of(encoder, is_on_hub),
    )


def _listed(names: str | Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _licence_of(encoder: str, is_on_hub: bool) -> dict[str, Any]:
    """As the encoder's own card gives it."""
    name, revision = split_revision(encoder)
    try:
        path = hf_hub_download(name, "README.md", revision=revision) if is_on_hub else Path(name, "README.md")
        theirs = (encoder and metadata_load(path)) or {}
    except Exception:  # It may have no card or a broken one, and the Hub may be out of reach.
        return {}
    return {key: theirs[key] for key in _LICENCE_KEYS if key in theirs}


def _tuning_aim(config: PreTrainedConfig) -> dict[str, Any]:
    return (config.calibration and (getattr(config, "tuning", None) or {}).get("aim")) or {}


def _numbered_sources(rows: Sequence[Sequence[Any]]) -> Iterator[Sequence[Any]]:
    """Each row starts with "file (labeller)". The card is shared, so a number stands for the file."""
    numbers: dict[str, int] = {}
    yield rows[0]
    for source, *cells in rows[1:]:
        yield f"{numbers.setdefault(source, len(numbers) + 1)} ({source.rpartition(' (')[2]}", *cells


def _market_rows(config: PreTrainedConfig, data: Mapping[str, Any], scores: Any) -> Iterator[Sequence[Any]]:
    yield "market", "documents in this training", "types", "threshold", "F1"
    for name, own in config.markets.items():
        documents = data.get("markets", {}).get(name, {}).get("documents", 0)
        f1 = (scores or {}).get("markets", {}).get(name, {}).get("f1")
        types = ", ".join(own["types"]) if "types" in own else "all"
        yield name, documents, types, own.get("threshold", "the model's"), "" if f1 is None else f"{100 * f1:.2f}"


def _history_rows(steps: list[dict[str, Any]]) -> Iterator[Sequence[Any]]:
    """A model from before histories were kept has a step that says only that it was trained."""
    columns = ("action", "from", "files", "documents", "entities", "markets")
    yield "step", *columns
    for number, step in enumerate(steps, 1):
        cells = (step.get(column, "not recorded") for column in columns)
        yield number, *(", ".join(cell) if isinstance(cell, list) else cell for cell in cells)


def _joined(item: tuple[str, list[list[str]]]) -> tuple[str, str]:
    return item[0], ", ".join(map(" → ".join, item[1]))


def use_model_card(trainer: Trainer) -> None:
    """Make this trainer's `push_to_hub` and `create_model_card` write a GlobalPointer card, not the generic one.

    It keeps the `license`, `language`, `tags` and `dataset` that those are given. The default licence is the encoder's.
    """
    given: dict[str, Any] = {}  # They are remembered, as `save_model` may push again without them.

    def create_model_card(**keywords: Any) -> None:
        config, arguments = trainer.model.config, trainer.args
        given.update({keyword: value for keyword, value in keywords.items() if value})
        if trainer.is_world_process_zero():
            name = trainer.hub_model_id or arguments.output_dir
            values = arguments.to_dict()
            settings = {setting: values[setting] for setting in _TRAINER_SETTINGS}
            data, scores = _count_windows(trainer), logged_scores(trainer)
            card = model_card(config, name, config.name_or_path, settings, data, scores, given=given)
            card.save(Path(arguments.output_dir) / "README.md")

    replace_card_writer(trainer, create_model_card)
    remove_old_code_after_push(trainer)


def logged_scores(trainer: Trainer) -> dict[str, Any] | None:
    """The last evaluation of the present weights and settings. A new one would need every process, and one is here."""
    state, logs = trainer.state, trainer.state.log_history
    end = max((number for number, log in enumerate(logs) if "train_runtime" in log), default=len(logs))
    step = state.best_global_step if trainer.args.load_best_model_at_end else state.global_step
    of_weights = [
        log
        for number, log in enumerate(logs)
        if "eval_f1" in log and log["step"] == (state.global_step if number > end else step)
    ]
    holds_for = getattr(trainer.compute_metrics, "holds_for", None)
    holding = [
        log for log in of_weights if holds_for and holds_for(trainer.model.config, [log[f"eval_{r}"] for r in RATES])
    ]
    if not holding:
        if of_weights:
            logger.warning(
                "The card shows no scores, as the settings may have changed since they were measured. "
                "Call `trainer.evaluate()` first, with a `SpanMetrics` of the model's config as `compute_metrics`."
            )
        return None
    log = holding[-1]
    labels = [key.removeprefix("eval_f1_") for key in log if key.startswith("eval_f1_")]
    scores = {key.removeprefix("eval_"): value for key, value in log.items()}
    return scores | {"per_type": {label: {rate: scores[f"{rate}_{label}"] for rate in RATES} for label in labels}}


def _count_windows(trainer: Trainer) -> dict[str, Any]:
    names, windows = trainer.model.config.id2label, 0
    per_type = dict.fromkeys(names.values(), 0)
    for window in trainer.train_dataset or []:
        windows += 1
        for kind, *_ in window["span_targets"]:
            per_type[names[int(kind)]] += 1
    return {"windows": windows, "per_type": per_type}


def _escape(value: Any) -> str:
    """Labels and names are the user's, and must not turn into Markdown, HTML or links."""
    text = " ".join(str(value).split())
    return re.sub(
        r"[\\`*\[\]<>|&~$#!@]|:(?=\S)|(?<=www)\.|(?<![^\W_])_|_(?![^\W_])", lambda mark: f"&#{ord(mark[0])};", text
    )


def _table(rows: Iterable[Sequence[Any]]) -> str:
    rows = list(rows)
    lines = [f"| {' | '.join(map(_escape, row))} |" for row in rows]
    return "\n".join([lines[0], f"|{' --- |' * len(rows[0])}", *lines[1:]])
