"""The bars for a model's predictions beside the gold."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from modeling_globalpointer.pipeline import logger as pipeline_logger

from ..comparison import Judged, compare, is_predictions_file, judge
from ..formats.reading import Document, DocumentReader
from ..prediction import Model, as_pipeline
from . import mark

_FAINTEST_SCORE = 0.001  # A missed entity that scores less is shown with no score.


def judged_marks(model: Model, documents: list[Document]) -> list[list[dict[str, Any]]]:
    model = model if is_predictions_file(model) else as_pipeline(model)
    # The documents are read and checked already.
    reader = DocumentReader(documents, format="globalpointer", offsets="characters", ends="exclusive")
    texts = list(compare(model, reader))
    if not any(text.gold for text in texts):
        return [[mark(*entity, score) for entity, score in text.predicted.items()] for text in texts]

    faint: list[dict[Any, Any]] = [{} for _ in texts]
    if not is_predictions_file(model):
        missing = [index for index, text in enumerate(texts) if set(text.gold) - text.predicted.keys()]
        again = replace(reader, source=[{"text": documents[index]["text"], "entities": []} for index in missing])
        with _quiet_pipeline():
            found = list(compare(model, again, threshold=_FAINTEST_SCORE, overlap="all"))
        for index, text in zip(missing, found, strict=True):
            faint[index] = text.predicted
    return [_marks(*pair) for pair in zip(texts, faint, strict=True)]


@contextmanager
def _quiet_pipeline() -> Iterator[None]:
    """It warns of faint spans that it leaves out. Here that loses no entity, only the score beside a missed one."""
    this_thread = threading.get_ident()

    def is_from_another_thread(record: logging.LogRecord) -> bool:
        return record.thread != this_thread

    pipeline_logger.addFilter(is_from_another_thread)
    try:
        yield
    finally:
        pipeline_logger.removeFilter(is_from_another_thread)


def _marks(text: Judged, faint: dict[Any, Any]) -> list[dict[str, Any]]:
    marks = []
    for kind, gold, predicted in judge(text.gold, text.predicted):
        if predicted:
            score = text.predicted[predicted]
            confidence = score if isinstance(score, int | float) else 0
        else:
            confidence = 1 - faint.get(gold, _FAINTEST_SCORE)
        verdict: dict[str, Any] = {"kind": kind, "confidence": 0 if kind == "correct" else confidence}
        if gold and kind != "correct":
            marks.append(mark(*gold, faint.get(gold), gold=True, **verdict))
        if predicted:
            marks.append(mark(*predicted, score, **verdict))
    return marks
