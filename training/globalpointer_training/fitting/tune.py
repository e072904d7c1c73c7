"""A model's thresholds and calibration, from one pass over held-out texts, which are kept for the model's successors.

The config's `tuning` holds the aim, and names the file beside the model that holds the texts. The config is written
last, so a killed command leaves the earlier tuning whole, and texts that another model left there are never used.
"""

import hashlib
import json
import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import fields
from pathlib import Path
from typing import Any

from modeling_globalpointer.answers.plan import Plan
from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.answers.steps import Selection
from modeling_globalpointer.text.options import SHARE, option
from modeling_globalpointer.text.settings import Settings, fit_to_share
from modeling_globalpointer.text.spans import Scored

from ..analysis.scores import Tally
from ..analysis.thresholds import CANDIDATES, ENOUGH_ENTITIES, Aim, Sweep
from ..core.document import Document, with_types
from ..core.errors import InputError
from ..core.kept_labels import TUNING, TUNING_FILES, labels_folder
from ..core.model_folders import CONFIG, claimed_folder
from ..core.outputs import Source, open_output
from ..core.signatures import group, with_options
from ..formats.documents import DocumentReader
from ..formats.options import AS_WRITTEN, DEV_SPLITS, ReadingOptions, claim_revision
from ..formats.records import without
from ..formats.writing import write_documents
from ..runtime.comparison import side_by_side
from ..runtime.loading import Model, load_predictor
from ..runtime.model_files import model_folder, read_config
from ..runtime.options import RunOptions
from ..runtime.processes import is_first_process, process_index, refuse_shared_stdin
from .calibration import calibrate

logger = logging.getLogger(__name__)


@with_options
def tune(
    model: Model,
    data: Any,
    *,
    per_type: bool = option(False, "give each type with at least 100 entities a threshold of its own"),
    min_precision: float | None = option(None, "seek the best recall at this precision, not the best F1", range=SHARE),
    save: bool = option(
        True, "write the result into the config; the flag turns that off", flag="--no-save", action="store_false"
    ),
    keep_labels: bool = option(
        True,
        "keep the data in MODEL.labels, on which updates are tuned again; the flag turns that off",
        flag="--no-keep-labels",
        action="store_false",
    ),
    tokenizer: Any = option(None, "that of a model in memory (default: the one that it was loaded with)", flag=None),
    run: RunOptions = group("context", "market"),
    reading: ReadingOptions,
) -> dict[str, Any]:
    """Move the threshold as far as held-out data bears out, fit a calibration, and write both into the config.

    Args:
        model: The folder of a trained or exported model. Or a model or a pipeline in memory, whose config is changed.
        data: Any source that `read_documents` takes. The default split is "validation" or "dev".

    Returns:
        `threshold`, those of any `markets` with enough entities, the scores on `data` from `before` and `after`,
        and the `calibration`.
    """
    model, reading = claim_revision(model, reading)
    folder = Path(model) if save and isinstance(model, str | os.PathLike) else None
    if folder and not folder.is_dir():
        raise InputError(f"{model} is no folder, so its config cannot be changed. Download it, or pass --no-save.")
    with claimed_folder(model_folder(folder), True, (), process_index(), writes=()) if folder else nullcontext():
        predictor = load_predictor(model, run.without_steps(), tokenizer)
        if predictor.defaults.threshold is not None:
            raise InputError("This pipeline has a threshold of its own, which would override the tuned one.")
        keys = predictor.context_key, predictor.market_key
        reader = DocumentReader(data, reading, DEV_SPLITS, not_types=keys, keeps_words=True)
        refuse_shared_stdin(reader.source)
        documents = [document for _, document in reader.with_places()]
        reader.refuse_suspect_offsets()
        if not any(document["entities"] for document in documents):
            raise InputError(f"{reader.name} holds no entities, so there is nothing to tune on.")

        held_out, aim = _HeldOut(predictor, documents, reader.name), Aim(per_type, min_precision)
        changes, report = held_out.calibrated(held_out.thresholds(aim))
        record = {"aim": aim._asdict(), "context": predictor.context_key, "market": predictor.market_key}
        if folder and is_first_process():
            _save(folder, changes, record, documents if keep_labels else None)
        elif save and not folder:
            (model if hasattr(model, "config") else model.model).config.update(changes | {TUNING: record})
    return report


def tune_again(
    model: Any,
    tokenizer: Any,
    old: Source,
    eval_documents: Iterable[Document] | None = None,
    labels: Path | None = None,
    keeps_thresholds: bool = False,
) -> dict[str, Any] | None:
    """If `old` was tuned, tune the `model` that was made from it on the same texts and to the same aim.

    It changes the model's config, so score and save the model afterwards. Every process of a run must call it.

    Args:
        eval_documents: They stand in if the old model's texts were not kept.
        labels: The folder that will hold the new model's kept labels, if it keeps any.
        keeps_thresholds: Whether the user has named a threshold, so that only the calibration is fitted.

    Returns:
        What `tune` returns, or `None` if nothing was tuned.
    """
    saved, config = read_config(old), model.config
    if not (saved.get(TUNING) or saved.get("calibration")):
        return None
    # Earlier releases recorded no aim. It may have been a precision, which tuning for F1 would give up.
    earlier = saved.get(TUNING) or {"aim": None}
    record: dict[str, Any] = without(earlier, "documents", "unlabelled_types") | (
        {"aim": None} if keeps_thresholds else {}
    )
    config.update({"calibration": None, TUNING: record})

    kept = labels_folder(old) / TUNING / Path(earlier.get("documents", "")).name
    if kept.is_file():
        documents, name = list(DocumentReader(kept, AS_WRITTEN, keeps_words=True)), "the old model's tuning data"
        new_types = set(config.labels).difference(saved["id2label"].values())
        record["unlabelled_types"] = sorted(
            new_types.union(earlier.get("unlabelled_types", ())).difference(_types_in(documents))
        )
    else:
        documents, name = list(eval_documents or ()), "the evaluation data"
        record |= {"context": config.context, "market": config.market or record.get("market")}
    types = [label for label in config.labels if label not in record.get("unlabelled_types", ())]
    if _types_in(documents).isdisjoint(types):
        logger.warning(
            "The old model was tuned, but its texts for that were not kept and there is no --eval data. The new one "
            "has its thresholds, but gives no probability or confidence. Run `globalpointer tune` on it."
        )
        return None

    run = RunOptions(types=types, context=config.context and record.get("context"), market=record.get("market"))
    predictor = load_predictor(model, run, tokenizer)
    held_out = _HeldOut(predictor, [with_types(document, types) for document in documents], name)
    before = config.threshold
    changes, report = held_out.calibrated(_thresholds_again(held_out, record["aim"]))
    if labels and is_first_process():
        record["documents"] = _keep(documents, labels)
    config.update(changes | {TUNING: record})
    logger.info(f"Tuned again on {len(documents):,} texts of {name}, where F1 is {100 * report['after']['f1']:.2f}.")
    if config.threshold != before:
        logger.info(f"That moved the threshold from {before!s:.200} to {config.threshold!s:.200}.")
    if unlabelled := record.get("unlabelled_types"):
        logger.warning(f"The texts for tuning lack the newer types {unlabelled!r:.200}. Tune on some that have them.")
    return report


def _thresholds_again(held_out: "_HeldOut", aim: Mapping[str, Any] | None) -> dict[str, Any]:
    """A finished training is not thrown away for an aim that it cannot meet."""
    if aim is None:
        logger.info("The thresholds stay, as no aim is recorded for them. `globalpointer tune` records one.")
        return {}
    try:
        return held_out.thresholds(Aim(**aim))
    except InputError as error:
        logger.warning(f"{error} The new model keeps the old one's thresholds.")
        return {}


def _types_in(documents: Iterable[Document]) -> set[str]:
    return {entity["label"] for document in documents for entity in document["entities"]}


def _save(folder: Path, changes: dict[str, Any], record: dict[str, Any], documents: Sequence[Document] | None) -> None:
    labels = labels_folder(folder)
    if documents:
        record = record | {"documents": _keep(documents, labels)}
    with open_output(folder / CONFIG) as file:
        file.write(json.dumps(fit_to_share(read_config(folder)) | changes | {TUNING: record}, indent=2) + "\n")
    for path in (labels / TUNING).glob(TUNING_FILES):
        if path.name != record.get("documents"):
            path.unlink()
    if documents:
        logger.info(f"Kept the {len(documents):,} texts in {labels / TUNING}, to tune this model's updates on them.")


def _keep(documents: Sequence[Document], labels: Path) -> str:
    """Returns the file's name, which differs from that of any other texts."""
    name = f"held-out-{hashlib.sha256(ascii(documents).encode()).hexdigest()[:12]}.jsonl"
    try:
        write_documents(documents, labels / TUNING / name)
    except OSError as error:
        raise InputError(f"Cannot keep the texts in {labels}: {error}. --no-keep-labels does without.") from error
    return name


class _HeldOut:
    """Labelled texts with the model's faint spans, from which its answers at any higher thresholds follow."""

    def __init__(self, predictor: Predictor, documents: Sequence[Document], name: str) -> None:
        plan = predictor.plan()
        faint = predictor.faint_plan(min(CANDIDATES[0], *plan.floors().values()))._replace(cutter=plan.cutter)
        placed = ((name, document) for document in documents)
        self._texts = [judged for _, [judged] in side_by_side([predictor], placed, name, faint)]
        self._pairs = list(map(predictor.pair, documents))
        self._markets = [pair.market for pair in self._pairs]
        self._saved = {field.name: getattr(predictor.settings, field.name) for field in fields(Settings)}
        self._plan, self._name = plan.bare()._replace(overlap=plan.overlap), name

    def thresholds(self, aim: Aim) -> dict[str, Any]:
        """The config's new `threshold`, and its `markets` if it has any."""
        now = self._settings({})
        in_use = [now.thresholds(), *(now.thresholds(own.get("threshold")) for own in (now.markets or {}).values())]
        sweep = Sweep(
            [text.gold for text in self._texts],
            lambda value: self._chosen(now, value),
            (value for thresholds in in_use for value in thresholds.values()),
        )
        overall = sweep.threshold(range(len(self._texts)), now.thresholds(), aim)
        if overall is not None:
            markets = self._tuned_markets(sweep, self._settings({"threshold": overall}), aim)
            # Each threshold meets a precision on its own texts, but those that share the overall one may not.
            for least in sweep.values:
                changes = self._raised(overall, markets, least)
                if not aim.min_precision or self._scores(changes)["precision"] >= aim.min_precision:
                    return changes
        raise InputError(
            f"No threshold gives a precision of {aim.min_precision} on {self._name}. "
            f"The best is {sweep.best_precision():.4f}."
        )

    def calibrated(self, changes: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """These changes of the config with a calibration for them, and the report."""
        tuned = self._settings(changes)
        calibration = calibrate(tuned, self._planned(tuned), zip(self._pairs, self._texts, strict=True))
        report: dict[str, Any] = {"threshold": tuned.threshold}
        if tuned.markets:
            report["markets"] = {name: own["threshold"] for name, own in tuned.markets.items() if "threshold" in own}
        report |= {"before": self._scores({}), "after": self._scores(changes), "calibration": calibration}
        return changes | {"calibration": calibration}, report

    def _tuned_markets(self, sweep: Sweep, settings: Settings, aim: Aim) -> dict[str, dict[str, Any]]:
        """A market starts from its own threshold, or else from the overall one. One that the data lacks stays."""
        markets, numbers = dict(settings.markets or {}), defaultdict(list)
        for number, name in enumerate(self._markets):
            numbers[name].append(number)
        for name in sorted(markets.keys() & numbers):
            own = markets[name].get("threshold")
            if sum(len(self._texts[number].gold) for number in numbers[name]) < (ENOUGH_ENTITIES if own is None else 1):
                continue
            markets[name] = without(markets[name], "threshold")
            if (threshold := sweep.threshold(numbers[name], settings.thresholds(own), aim)) is not None:
                markets[name]["threshold"] = threshold
            else:
                logger.warning(
                    f"No threshold gives {name!r} a precision of {aim.min_precision}, so it takes the overall one."
                )
        return markets

    def _raised(self, overall: Any, markets: dict[str, dict[str, Any]], least: float) -> dict[str, Any]:
        """The changes, with none of the thresholds that these texts speak for below `least`."""

        def raised(threshold: Any) -> Any:
            is_per_type = isinstance(threshold, Mapping)
            return (
                {label: max(value, least) for label, value in threshold.items()}
                if is_per_type
                else max(threshold, least)
            )

        tuned = (name for name in markets.keys() & self._markets if "threshold" in markets[name])
        markets = markets | {name: markets[name] | {"threshold": raised(markets[name]["threshold"])} for name in tuned}
        return {"threshold": raised(overall)} | ({"markets": markets} if markets else {})

    def _settings(self, changes: dict[str, Any]) -> Settings:
        return Settings(**self._saved | changes)

    def _chosen(self, settings: Settings, threshold: float | None = None) -> list[Scored]:
        spans = [text.predicted for text in self._texts]
        return Selection.among(self._pairs, spans, self._planned(settings, threshold)).chosen()

    def _planned(self, settings: Settings, threshold: float | None = None) -> Plan:
        overall, markets = settings.thresholds(threshold), settings.market_thresholds(threshold)
        return self._plan._replace(thresholds=overall, markets=markets)

    def _scores(self, changes: dict[str, Any]) -> dict[str, Any]:
        tally = Tally()
        for text, chosen in zip(self._texts, self._chosen(self._settings(changes)), strict=True):
            tally.add(chosen.keys(), text.gold)
        return tally.scores()
