"""The choice of thresholds, from one pass of predictions."""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np

from modeling_globalpointer.configuration import threshold_per_type
from modeling_globalpointer.selection import Span, select

from .comparison import compare
from .errors import InputError
from .formats.reading import DocumentReader
from .formats.writing import open_output
from .metrics import Tally
from .models import Source
from .options import DEV_SPLITS
from .prediction import load_pipeline
from .processes import processes

logger = logging.getLogger(__name__)

# Even steps of the logit, as a high precision may need a threshold very near 1.
CANDIDATES = (1 / (1 + np.exp(-np.arange(-16, 41) / 4))).round(6).tolist()
MIN_ENTITIES_PER_TYPE = 100  # With fewer, a threshold of a type's own would fit noise.


def tune(
    model: Source,
    data: Any,
    *,
    per_type: bool = False,
    min_precision: float | None = None,
    save: bool = True,
    **reading: Any,
) -> dict[str, Any]:
    """Choose the threshold with the best F1 on held-out data, and write it into the model's config.

    Args:
        model: The folder of a trained or exported model.
        per_type: Whether each type with at least 100 entities in `data` gets a threshold of its own.
        min_precision: Choose the best recall with at least this precision instead.
        reading: The options of `read_documents`. The default split is "validation" or "dev".

    Returns:
        `threshold`, and the scores on `data` from `before` and `after`.
    """
    if save and not Path(model).is_dir():
        raise InputError(f"{model} is no folder, so its config cannot be changed. Download it, or pass --no-save.")
    pipeline, reader = load_pipeline(model), DocumentReader(data, **reading, default_splits=DEV_SPLITS)
    config = pipeline.model.config
    current = threshold_per_type(config.threshold, config.id2label)
    trial = _Trial(config)
    for _, gold, predicted in compare(pipeline, reader, threshold=min(CANDIDATES[0], *current), overlap="all"):
        spans = [(config.label2id[label], start, end, score) for (start, end, label), score in predicted.items()]
        trial.texts.append((spans, gold))
    if not any(gold for _, gold in trial.texts):
        raise InputError(f"{reader.name} holds no entities, so there is nothing to tune on.")

    sweep = {value: trial.scores([value] * config.num_labels) for value in CANDIDATES}
    overall = _choose(sweep, min_precision)
    if overall is None:
        best = max(scores["precision"] for scores in sweep.values())
        raise InputError(f"No threshold gives a precision of {min_precision} on {reader.name}. The best is {best:.4f}.")
    threshold: Any = _per_type(sweep, overall, min_precision, config) if per_type else overall
    if save and processes().is_main_process:
        path = Path(model) / "config.json"
        saved = json.loads(path.read_text("utf-8")) | {"threshold": threshold}
        with open_output(path) as file:
            file.write(json.dumps(saved, indent=2) + "\n")
    after = trial.scores(threshold_per_type(threshold, config.id2label))
    return {"threshold": threshold, "before": trial.scores(current), "after": after}


class _Trial:
    """Predictions at a low threshold, from which those at any higher one follow."""

    def __init__(self, config: Any) -> None:
        self._config = config
        self.texts: list[tuple[Any, Any]] = []

    def scores(self, thresholds: list[float]) -> dict[str, Any]:
        tally, names = Tally(), self._config.id2label
        for spans, gold in self.texts:
            passing: list[Span] = [span for span in spans if span[3] > thresholds[span[0]]]
            chosen = select(passing, thresholds, self._config.overlap)
            tally.add([(start, end, names[kind]) for kind, start, end, _ in chosen], gold)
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
