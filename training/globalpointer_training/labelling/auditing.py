"""Documents ranked by how likely their labels are wrong, from out-of-fold predictions."""

import logging
import random
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.text.options import option
from modeling_globalpointer.text.settings import ModelSettings
from modeling_globalpointer.text.spans import Scored, Span

from ..analysis.scores import Tally
from ..analysis.verdicts import judge
from ..core.document import Document, gold_spans, is_annotated
from ..core.errors import InputError
from ..core.outputs import protect_inputs
from ..core.signatures import group, with_options
from ..fitting.data.sources import keys_about_texts
from ..fitting.options import DATA_OPTIONS, ENCODER, OUTPUT_OPTIONS, TrainingOptions
from ..fitting.train import train
from ..formats.documents import DocumentReader
from ..formats.matching import fold
from ..formats.options import ReadingOptions, WritingOptions, claim_revision
from ..formats.records import without
from ..formats.writing import write_documents
from ..runtime.loading import load_predictor
from ..runtime.processes import process_count

logger = logging.getLogger(__name__)

FAINTEST_SCORE = 0.01
LEAST_F1 = 0.25  # Models that agree less with the labels are wrong far more often than the labels are.

_WEIGHT_OF_DOUBT = 0.5  # A model often fails to find a right label, and is seldom sure of a wrong one.
_ACTIONS = {"false_hit": "add", "missed": "remove", "wrong_type": "relabel", "wrong_boundary": "move"}
_KEYS = ("document", "place", "suspicion", "suspect", "changes")
_AS_THEY_ARE = {"format": "globalpointer", "offsets": "characters", "ends": "exclusive"}


@with_options
def audit(
    data: Any,
    *,
    encoder: str | None = ENCODER,
    folds: int = option(3, "how many models to train, each without a share of the data", range=(2, 20)),
    to: str = option("jsonl", "the output's format", choices=("jsonl",), flag=None),
    training: TrainingOptions = group(without=(*DATA_OPTIONS, *OUTPUT_OPTIONS)),
    settings: ModelSettings,
    reading: ReadingOptions,
    writing: WritingOptions = group("output"),
) -> Any:
    """All documents, most suspect first, with `document` (its number from 0), `place`, `suspicion` and `changes`.

    `suspect` is the span that causes the suspicion. With `output`, it writes them there instead.

    Args:
        data: Any source that `read_documents` takes. It is held in memory.
    """
    encoder, reading = claim_revision(encoder, reading)
    protect_inputs(writing.output, data, model=encoder)
    if process_count() > 1:
        raise InputError("audit runs in one process. Start it without accelerate launch.")
    options = {"encoder": encoder, "seed": training.seed} | training.given() | settings.given()
    reader = DocumentReader(data, reading, not_types=keys_about_texts(encoder, options))
    records = _ranked(reader, folds, options)  # Lazily, so that a bad output fails first.
    return list(records) if writing.output is None else write_documents(records, writing.output, to=to)


def _ranked(reader: DocumentReader, folds: int, options: dict[str, Any]) -> Iterator[Any]:
    placed = list(reader.with_places())
    reader.refuse_suspect_offsets()
    documents = [document for _, document in placed]
    if len({fold(document["text"]) for document in documents if document["entities"]}) < folds:
        raise InputError(f"{reader.name} has too few different texts with entities for {folds} folds.")
    if replaced := [key for key in _KEYS if any(key in document for document in documents)]:
        logger.warning(f"{reader.name}: the output has its own values for the keys {replaced}.")
    records: list[Any] = []
    agreement = Tally()
    for number, scores, chosen in out_of_fold(documents, folds, options):
        place, document = placed[number]
        agreement.add([span for span in chosen if _is_ruled_on(document, span)], gold_spans(document))
        findings = _findings(document, scores, chosen)
        records.append({"document": number, "place": place} | findings | without(document, *_KEYS))
    if (f1 := agreement.scores()["f1"]) < LEAST_F1:
        logger.warning(
            f"The models have learned too little to judge the labels: their F1 is {f1:.0%}, below {LEAST_F1:.0%}. "
            "So no change is proposed. Train them for more epochs, or label more texts."
        )
        records = [record | {"suspicion": 0.0, "suspect": None, "changes": []} for record in records]
    else:
        changed = sum(bool(record["changes"]) for record in records)
        logger.info(f"The models have an F1 of {f1:.0%}, and would change {changed:,} of {len(records):,} documents.")
    yield from sorted(records, key=lambda record: (-record["suspicion"], record["document"]))


def out_of_fold(
    documents: Sequence[Document], count: int, options: dict[str, Any]
) -> Iterator[tuple[int, Scored, Scored]]:
    """Each document's number, its spans' scores and its predicted entities, from a model that did not see its text."""
    folds = deal_folds(documents, count, options["seed"])
    for current in range(count):
        logger.info(f"Training model {current + 1} of {count}.")
        with TemporaryDirectory() as folder, _without_notes_on_folds():
            # Whoever made the labels, it is their agreement with each other that is asked about.
            others = [without(d, "labelled_by") for d, own in zip(documents, folds, strict=True) if own != current]
            train(others, model := Path(folder, "model"), keep_labels=False, **options, **_AS_THEY_ARE)
            numbers = [number for number, own in enumerate(folds) if own == current]
            yield from _predictions(load_predictor(model), documents, numbers)


def deal_folds(documents: Sequence[Document], count: int, seed: int) -> list[int]:
    """Each document's fold. Copies of a text share one, and the texts that have entities are dealt evenly."""
    keys = [fold(document["text"]) for document in documents]
    with_entities = {key for key, document in zip(keys, documents, strict=True) if document["entities"]}
    distinct = list(dict.fromkeys(keys))
    random.Random(seed).shuffle(distinct)
    folds = {key: index % count for index, key in enumerate(sorted(distinct, key=with_entities.__contains__))}
    return [folds[key] for key in keys]


def _predictions(
    predictor: Predictor, documents: Sequence[Document], numbers: list[int]
) -> Iterator[tuple[int, Scored, Scored]]:
    texts = list(predictor.pairs(documents[number] for number in numbers))
    faint = predictor.answers(texts, predictor.faint_plan(FAINTEST_SCORE))
    for number, scores, chosen in zip(numbers, faint, predictor.answers(texts), strict=True):
        yield number, scores.spans, chosen.spans


@contextmanager
def _without_notes_on_folds() -> Iterator[None]:
    """They would name a fold's rows and a temporary folder. `check` gives the same notes with the data's own places."""
    notes = logging.getLogger(train.__module__.rpartition(".")[0])
    earlier = notes.level
    notes.setLevel(logging.ERROR)
    try:
        yield
    finally:
        notes.setLevel(earlier)


def _is_ruled_on(document: Document, span: Span) -> bool:
    """Whether the labels say anything about this span."""
    if document.get("incomplete"):
        return any(span[:2] == other[:2] for other in gold_spans(document))
    return is_annotated(document, span.label)


def _findings(document: Document, scores: Scored, chosen: Scored) -> dict[str, Any]:
    gold, is_ruled_on = gold_spans(document), partial(_is_ruled_on, document)

    def entity(span: Span | None) -> dict[str, Any] | None:
        return span and span._asdict() | {
            "text": document["text"][span.start : span.end],
            "score": scores.get(span, 0.0),
        }

    changes = [
        {"action": _ACTIONS[kind], "old": entity(old), "new": entity(new)}
        for kind, old, new in judge(gold, filter(is_ruled_on, chosen))
        if kind in _ACTIONS
    ]
    level, span = suspicion(gold, {s: p for s, p in scores.items() if is_ruled_on(s)})
    suspect = entity(span) if level >= FAINTEST_SCORE else None
    return {"suspicion": level, "suspect": suspect and suspect | {"is_labelled": span in gold}, "changes": changes}


def suspicion(gold: Collection[Span], scores: Scored) -> tuple[float, Span | None]:
    """From 0 to 1: the best score of a span that is not labelled, or the doubt in one that is. And that span."""
    unlabelled = [(score, span) for span, score in scores.items() if span not in gold]
    doubted = [(_WEIGHT_OF_DOUBT * (1 - scores.get(span, 0.0)), span) for span in gold]
    return max(unlabelled + doubted, default=(0.0, None))
