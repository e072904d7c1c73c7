"""The choice of thresholds, from one pass of predictions."""

import json
import logging
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from modeling_globalpointer.answers.plan import PredictionOptions
from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.answers.selection import chosen_among
from modeling_globalpointer.text.options import SHARE, option
from modeling_globalpointer.text.settings import Settings

from ..analysis.scores import Tally
from ..analysis.verdicts import Judged
from ..core.errors import InputError
from ..core.model_folders import CONFIG
from ..core.outputs import Source, open_output
from ..core.signatures import group, with_options
from ..formats.documents import DocumentReader
from ..formats.options import DEV_SPLITS, ReadingOptions, claim_revision
from ..formats.records import without
from ..runtime.comparison import compare
from ..runtime.faint_scores import faint_plan
from ..runtime.loading import load_predictor
from ..runtime.model_files import read_config
from ..runtime.options import RunOptions
from ..runtime.processes import is_first_process
from .calibration import calibrate

logger = logging.getLogger(__name__)

# Even steps of the logit, as a high precision may need a threshold very near 1.
CANDIDATES = (1 / (1 + np.exp(-np.arange(-16, 41) / 4))).round(6).tolist()
ENOUGH_ENTITIES = 100  # With fewer, a type's or a market's own threshold would fit noise.


@with_options
def tune(
    model: Source,
    data: Any,
    *,
    per_type: bool = option(False, "give each type with at least 100 entities a threshold of its own"),
    min_precision: float | None = option(None, "seek the best recall at this precision, not the best F1", range=SHARE),
    save: bool = option(
        True, "write the result into the config; the flag turns that off", flag="--no-save", action="store_false"
    ),
    run: RunOptions = group("context", "market"),
    reading: ReadingOptions,
) -> dict[str, Any]:
    """Choose the threshold with the best F1 on held-out data, fit a calibration, and write both into the config.

    Args:
        model: The folder of a trained or exported model.
        data: Any source that `read_documents` takes. The default split is "validation" or "dev".

    Returns:
        `threshold`, those of any `markets` with enough entities, the scores on `data` from `before` and `after`,
        and the `calibration`.
    """
    model, reading = claim_revision(model, reading)
    if save and not Path(model).is_dir():
        raise InputError(f"{model} is no folder, so its config cannot be changed. Download it, or pass --no-save.")
    predictor = load_predictor(model, run)
    reader = DocumentReader(data, reading, DEV_SPLITS, not_types=[predictor.context_key, predictor.market_key])
    settings = predictor.settings
    # From the predictions at a low threshold, those at any higher one follow.
    plan = predictor.plan()
    faint = faint_plan(predictor, min(CANDIDATES[0], *plan.floors().values()))
    texts = list(compare(predictor, reader, faint._replace(cutter=plan.cutter)))
    if not any(text.gold for text in texts):
        raise InputError(f"{reader.name} holds no entities, so there is nothing to tune on.")

    threshold = _best_threshold(texts, predictor, per_type, min_precision)
    if threshold is None:
        best = max(_scores(texts, predictor, value)["precision"] for value in CANDIDATES)
        raise InputError(f"No threshold gives a precision of {min_precision} on {reader.name}. The best is {best:.4f}.")
    tuned = {"threshold": threshold}
    if settings.markets:
        tuned["markets"] = _tuned_markets(texts, predictor, per_type, min_precision)
    before = _scores(texts, predictor)
    predictor.settings = Settings.from_saved(read_config(model) | tuned)
    calibration = calibrate(predictor, texts)
    if save and is_first_process():
        with open_output(Path(model) / CONFIG) as file:
            file.write(json.dumps(read_config(model) | tuned | {"calibration": calibration}, indent=2) + "\n")

    if settings.markets:
        tuned["markets"] = {name: own["threshold"] for name, own in tuned["markets"].items() if "threshold" in own}
    return tuned | {"before": before, "after": _scores(texts, predictor), "calibration": calibration}


def _best_threshold(texts: list[Judged], predictor: Predictor, per_type: bool, min_precision: float | None) -> Any:
    sweep = {value: _scores(texts, predictor, value) for value in CANDIDATES}
    overall = _choose(sweep, min_precision)
    return _per_type(sweep, overall, min_precision, predictor.settings) if overall and per_type else overall


def _tuned_markets(
    texts: list[Judged], predictor: Predictor, per_type: bool, min_precision: float | None
) -> dict[str, dict[str, Any]]:
    """A market with too few entities takes the overall threshold. One that the data lacks stays as it was."""
    markets, own_texts = dict(predictor.settings.markets), defaultdict(list)
    for text in texts:
        own_texts[predictor.pair(text.document).market].append(text)
    for name in sorted(markets.keys() & own_texts):
        markets[name] = without(markets[name], "threshold")
        if sum(len(text.gold) for text in own_texts[name]) < ENOUGH_ENTITIES:
            continue
        if threshold := _best_threshold(own_texts[name], predictor, per_type, min_precision):
            markets[name]["threshold"] = threshold
        else:
            logger.warning(f"No threshold gives {name!r} a precision of {min_precision}, so it keeps the overall one.")
    return markets


def _scores(texts: list[Judged], predictor: Predictor, threshold: Any = None) -> dict[str, Any]:
    tally, plan = Tally(), predictor.plan(PredictionOptions(threshold=threshold))
    for text in texts:
        pair = predictor.pair(text.document)
        chosen = chosen_among(text.predicted, plan.thresholds_in(pair.market), plan.overlap, pair.text)
        tally.add(chosen.keys(), text.gold)
    return tally.scores()


def _choose(sweep: dict[float, dict[str, Any]], min_precision: float | None) -> float | None:
    """Of equals, the one nearest the default."""
    goal = "f1" if min_precision is None else "recall"
    allowed = [value for value, scores in sweep.items() if scores["precision"] >= (min_precision or 0)]
    return max(allowed, key=lambda value: (sweep[value][goal], sweep[value]["f1"], -abs(value - 0.5)), default=None)


def _per_type(
    sweep: dict[float, dict[str, Any]], overall: float, min_precision: float | None, config: Any
) -> dict[str, float]:
    thresholds = dict.fromkeys(config.id2label.values(), overall)
    for label, row in sweep[overall]["per_type"].items():
        if label not in thresholds or row["gold"] < ENOUGH_ENTITIES:
            continue
        rows = {value: scores["per_type"][label] for value, scores in sweep.items()}
        if min_precision is None:
            # A prediction raises the overall F1 if it is right with a chance above half of that F1.
            cost = sweep[overall]["f1"] / 2
            gains = {value: row["correct"] - cost * row["predicted"] for value, row in rows.items()}
            thresholds[label] = max(gains, key=lambda value: (gains[value], -abs(value - overall)))
        elif (chosen := _choose(rows, min_precision)) is not None:
            thresholds[label] = chosen
        else:
            logger.warning(f"No threshold gives {label!r} a precision of {min_precision}, so it keeps the overall one.")
    return thresholds
