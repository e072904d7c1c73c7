"""The bars under a text: its entities, or a model's predictions beside the gold."""

from typing import Any

from modeling_globalpointer.predictor import PredictionOptions, Predictor

from ..analysis.verdicts import Judged, judge
from ..core.document import Document
from ..formats.options import ReadingOptions
from ..formats.reading import DocumentReader
from ..runtime.comparison import Guesser, compare

_FAINTEST_SCORE = 0.001  # A missed entity that scores less is shown with no score.


def mark(start: int, end: int, label: str, score: Any, **verdict: Any) -> dict[str, Any]:
    """One bar. `verdict` has its `kind`, whether it is `gold`, and the model's `confidence` in an error."""
    is_score = isinstance(score, int | float) and abs(score) < float("inf")
    return {"start": start, "end": end, "label": label, "score": round(score, 4) if is_score else None, **verdict}


def judged_marks(guesser: Guesser, documents: list[Document]) -> list[list[dict[str, Any]]]:
    as_they_are = ReadingOptions(format="globalpointer", offsets="characters", ends="exclusive")
    texts = list(compare(guesser, DocumentReader(documents, as_they_are)))
    if not any(text.gold for text in texts):
        return [[mark(*entity, score) for entity, score in text.predicted.items()] for text in texts]

    faint = {}
    if isinstance(guesser, Predictor):
        # Faint spans that are left out lose no entity here, only the score beside a missed one.
        plan = guesser.plan(PredictionOptions(threshold=_FAINTEST_SCORE, overlap="all"))._replace(warns=False)
        faint = dict(guesser((t.document["text"] for t in texts if set(t.gold) - t.predicted.keys()), plan))
    return [_marks(text, faint.get(text.document["text"], {})) for text in texts]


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
