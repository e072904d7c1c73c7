"""The choice of thresholds, from one pass of predictions."""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np

from modeling_globalpointer.options import SHARE, option
from modeling_globalpointer.predictor import PredictionOptions
from modeling_globalpointer.selection import select

from ..analysis.scores import Tally
from ..analysis.verdicts import Judged
from ..core.errors import InputError
from ..core.model_folders import CONFIG
from ..core.outputs import Source, open_output
from ..core.signatures import with_options
from ..formats.documents import DocumentReader
from ..formats.options import DEV_SPLITS, ReadingOptions, claim_revision
from ..runtime.comparison import compare
from ..runtime.loading import load_predictor
from ..runtime.model_files import read_config
from ..runtime.processes import is_first_process

logger = logging.getLogger(__name__)

# Even steps of the logit, as a high precision may need a threshold very near 1.
CANDIDATES = (1 / (1 + np.exp(-np.arange(-16, 41) / 4))).round(6).tolist()
MIN_ENTITIES_PER_TYPE = 100  # With fewer, a threshold of a type's own would fit noise.


@with_options
def tune(
    model: Source,
    data: Any,
    *,
    per_type: bool = option(False, "give each type with at least 100 entities a threshold of its own"),
    min_precision: float | None = option(None, "seek the best recall at this precision, not the best F1", range=SHARE),
    save: bool = option(
        True, "write the threshold into the config; the flag turns that off", flag="--no-save", action="store_false"
    ),
    reading: ReadingOptions,
) -> dict[str, Any]:
    """Choose the threshold with the best F1 on held-out data, and write it into the model's config.

    Args:
        model: The folder of a trained or exported model.
        data: Any source that `read_documents` takes. The default split is "validation" or "dev".

    Returns:
        `threshold`, and the scores on `data` from `before` and `after`.
    """
    model, reading = claim_revision(model, reading)
    if save and not Path(model).is_dir():
        raise InputError(f"{model} is no folder, so its config cannot be changed. Download it, or pass --no-save.")
    predictor = load_predictor(model)
    reader = DocumentReader(data, reading, DEV_SPLITS, not_types=[predictor.context_key])
    settings = predictor.settings
    # From the predictions at a low threshold, those at any higher one follow.
    lowest = PredictionOptions(threshold=min(CANDIDATES[0], *settings.thresholds().values()), overlap="all")
    texts = list(compare(predictor, reader, predictor.plan(lowest)))
    if not any(text.gold for text in texts):
        raise InputError(f"{reader.name} holds no entities, so there is nothing to tune on.")

    sweep = {value: _scores(texts, settings, value) for value in CANDIDATES}
    overall = _choose(sweep, min_precision)
    if overall is None:
        best = max(scores["precision"] for scores in sweep.values())
        raise InputError(f"No threshold gives a precision of {min_precision} on {reader.name}. The best is {best:.4f}.")
    threshold: Any = _per_type(sweep, overall, min_precision, settings) if per_type else overall
    if save and is_first_process():
        with open_output(Path(model) / CONFIG) as file:
            file.write(json.dumps(read_config(model) | {"threshold": threshold}, indent=2) + "\n")
    return {"threshold": threshold, "before": _scores(texts, settings), "after": _scores(texts, settings, threshold)}


def _scores(texts: list[Judged], settings: Any, threshold: Any = None) -> dict[str, Any]:
    tally, thresholds = Tally(), settings.thresholds(threshold)
    for text in texts:
        passing = {span: score for span, score in text.predicted.items() if score > thresholds[span.label]}
        tally.add(select(passing, thresholds, settings.overlap).keys(), text.gold)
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
        if label not in thresholds or row["gold"] < MIN_ENTITIES_PER_TYPE:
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
