"""The card of a trained model."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult, ModelCard, ModelCardData
from transformers import PreTrainedConfig, Trainer

from modeling_globalpointer.text.settings import ModelSettings
from modeling_globalpointer.workarounds import replace_card_writer

from ..analysis.reports import score_rows
from ..analysis.scores import RATES
from .history import short_name

_TEMPLATE = Path(__file__).with_name("card.jinja")
_SHOWN_ELSEWHERE = ("encoder", "types", "threshold", "relation_types", "markets")
_TRAINER_SETTINGS = ("num_train_epochs", "learning_rate", "per_device_train_batch_size", "bf16", "fp16", "seed")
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
) -> ModelCard:
    """`name` is what the model is loaded by. `data` has `per_type` and any counts of documents and windows."""
    title = Path(name).resolve().name
    is_on_hub = bool(encoder) and not os.path.exists(encoder)
    results = [
        EvalResult("token-classification", "custom", "evaluation data", rate, round(scores[rate], 4))
        for rate in RATES
        if scores
    ]
    metadata = ModelCardData(
        library_name="transformers",
        pipeline_tag="token-classification",
        tags=["globalpointer", "named-entity-recognition", "nested-ner"],
        base_model=encoder.partition("@")[0] if is_on_hub else None,
        model_name=title,
        eval_results=results or None,
    )
    counts = [(name.replace("_", " "), data[name]) for name in _COUNTS if name in data]
    counts += [(f"documents labelled by {who}", count) for who, count in data.get("labelled_by", {}).items()]
    types = [(label, data["per_type"].get(label, 0)) for label in config.id2label.values()]
    settings = {name: value for name, value in settings.items() if name not in _SHOWN_ELSEWHERE}
    settings |= {name: getattr(config, name) for name in ModelSettings.declared()}
    return ModelCard.from_template(
        metadata,
        str(_TEMPLATE),
        title=_escape(title),
        teacher=teacher and _escape(short_name(teacher)),
        comparison=comparison and _table(comparison),
        sources=sources and _table(sources),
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
        settings=_table([("setting", "value"), *settings.items()]),
        versions=", ".join(
            f"{name} {version(name)}" for name in ("globalpointer-transformers", "transformers", "torch")
        ),
    )


def _market_rows(config: PreTrainedConfig, data: Mapping[str, Any], scores: Any) -> Iterator[Sequence[Any]]:
    yield "market", "documents in this training", "types", "threshold", "F1"
    for name, own in config.markets.items():
        documents = data.get("markets", {}).get(name, {}).get("documents", 0)
        f1 = (scores or {}).get("markets", {}).get(name, {}).get("f1")
        types = ", ".join(own["types"]) if "types" in own else "all"
        yield name, documents, types, own.get("threshold", "the model's"), "" if f1 is None else f"{100 * f1:.2f}"


def _history_rows(steps: list[dict[str, Any]]) -> Iterator[Sequence[Any]]:
    """A model from before histories were kept has a step that says only that it was trained."""
    columns = ("action", "from", "data", "documents", "entities", "markets")
    yield "step", *columns
    for number, step in enumerate(steps, 1):
        cells = (step.get(column, "not recorded") for column in columns)
        yield number, *(", ".join(cell) if isinstance(cell, list) else cell for cell in cells)


def _joined(item: tuple[str, list[list[str]]]) -> tuple[str, str]:
    return item[0], ", ".join(map(" → ".join, item[1]))


def use_model_card(trainer: Trainer) -> None:
    """Make this trainer's `push_to_hub` and `create_model_card` write a GlobalPointer card, not the generic one."""

    def create_model_card(**_: Any) -> None:
        config, arguments = trainer.model.config, trainer.args
        if trainer.is_world_process_zero():
            scores = _logged_scores(trainer)
            name = trainer.hub_model_id or arguments.output_dir
            settings = {setting: getattr(arguments, setting) for setting in _TRAINER_SETTINGS}
            card = model_card(config, name, config.name_or_path, settings, _count_windows(trainer), scores)
            card.save(Path(arguments.output_dir) / "README.md")

    replace_card_writer(trainer, create_model_card)


def _logged_scores(trainer: Trainer) -> dict[str, Any] | None:
    """The last evaluation of the weights that were kept. A new one would need every process, and only one is here."""
    state, logs = trainer.state, [log for log in trainer.state.log_history if "eval_f1" in log]
    step = state.best_global_step if trainer.args.load_best_model_at_end else state.global_step
    log = next((log for log in reversed(logs) if log["step"] == step), None)
    if log is None:
        return None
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
