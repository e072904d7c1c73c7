"""Gold documents beside a model's predictions, or beside those in a file."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import tee, zip_longest
from typing import Any

from tqdm.auto import tqdm

from modeling_globalpointer.answers.answer import Answer
from modeling_globalpointer.answers.plan import Plan
from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.text.pairs import Pair
from modeling_globalpointer.text.spans import spans_of

from ..analysis.verdicts import Judged
from ..core.document import Document, gold_relations, gold_spans, has_relations, is_annotated, with_predictions
from ..core.errors import InputError
from ..formats.containers.headers import column_number
from ..formats.documents import DocumentReader
from ..formats.options import ReadingOptions, claim_revision
from .loading import Model, load_predictor
from .options import RunOptions
from .processes import is_first_process, refuse_shared_stdin
from .sharding import find_entities

logger = logging.getLogger(__name__)

Guesser = Predictor | DocumentReader
Placed = tuple[str, Document]
Compared = tuple[str, list[Judged]]  # A document's place, and the document as each guesser sees it.
Guess = tuple[Document, Answer, Document]  # A document, what was found in it, and that as it is written out.


def load_guessers(
    models: Iterable[Model | None], run: RunOptions, reading: ReadingOptions
) -> tuple[list[Guesser], ReadingOptions]:
    """For each that is given, a model's predictor or the reader of a file of predictions; and how to read the data."""
    guessers: list[Guesser] = []
    for model in (model for model in models if model is not None):
        model, reading = claim_revision(model, reading)
        guessers.append(
            _predictions_reader(model, reading.text_column) if _is_file(model) else load_predictor(model, run)
        )
    if not any(isinstance(guesser, Predictor) for guesser in guessers):
        for name in sorted(run.given().keys() - {"market"}):
            raise InputError(f"--{name.replace('_', '-')} applies only to a model.")
    return guessers, reading


def keys_of(guessers: Sequence[Guesser], run: RunOptions) -> list[str | None]:
    """The keys of a text's context and market. They are never types."""
    contexts = [guesser.context_key for guesser in guessers if isinstance(guesser, Predictor)]
    return [*contexts, market_key_of(guessers, run)]


def market_key_of(guessers: Iterable[Guesser], run: RunOptions) -> str | None:
    keys = [run.market, *(guesser.market_key for guesser in guessers if isinstance(guesser, Predictor))]
    return next(filter(None, keys), None)


def _is_file(model: Model) -> bool:
    return isinstance(model, str | os.PathLike) and os.path.isfile(model)


def _predictions_reader(path: Model, text_column: str | int | None) -> DocumentReader:
    """A table from `predict` keeps the name of the data's text column, where its JSON Lines say "text"."""
    if text_column and column_number(text_column) is None:
        reader = DocumentReader(path, ReadingOptions(text_column=text_column))
        with suppress(InputError):
            next(reader.with_places(), None)
            return reader
    return DocumentReader(path)


def compare(guesser: Guesser, reader: DocumentReader, plan: Plan | None = None) -> Iterator[Judged]:
    return (judged for _, [judged] in compare_all([guesser], reader, plan))


def compare_all(guessers: Sequence[Guesser], reader: DocumentReader, plan: Plan | None = None) -> Iterator[Compared]:
    """The data is read once, so it may come from a pipe."""
    refuse_shared_stdin(reader.source)
    yield from side_by_side(guessers, reader.with_places(), reader.name, plan)
    reader.refuse_suspect_offsets()


def side_by_side(
    guessers: Sequence[Guesser], documents: Iterable[Placed], name: str, plan: Plan | None = None
) -> Iterator[Compared]:
    placed, *copies = tee(documents, 1 + len(guessers))
    streams = [_judged(guesser, copy, name, plan) for guesser, copy in zip(guessers, copies, strict=True)]
    incomplete = 0
    for (place, document), *row in tqdm(
        zip(placed, *streams, strict=True), unit=" texts", disable=None if is_first_process() else True
    ):
        incomplete += bool(document.get("incomplete"))
        yield place, row
    if incomplete:
        logger.warning(
            f"{name}: {incomplete:,} documents are incomplete, so right predictions may count as false hits."
        )


def _judged(guesser: Guesser, documents: Iterable[Placed], name: str, plan: Plan | None) -> Iterator[Judged]:
    results: Iterable[Guess]
    if isinstance(guesser, Predictor):
        answers = find_entities(guesser, (document for _, document in documents), plan)
        results = ((document, found, with_predictions(document, found)) for document, found in answers)
    else:
        results = _read_predictions(guesser, documents, name)
    types: Counter[str] = Counter()
    for document, found, written in results:
        gold = gold_spans(document)
        types.update(span.label for span in gold)
        predicted = {span: score for span, score in found.spans.items() if is_annotated(document, span.label)}
        relations = None
        if found.relations is not None:
            relations = {
                r: score for r, score in found.relations.items() if r.head in predicted and r.tail in predicted
            }
        yield Judged(document, gold, predicted, relations, written["entities"], found.confidence)
    known = guesser.types if isinstance(guesser, Predictor) else types
    if unknown := {label: count for label, count in types.items() if label not in known}:
        logger.warning(f"{name}: the model lacks these types, which count as missed: {unknown}.")


def _read_predictions(predictions: DocumentReader, gold: Iterable[Placed], name: str) -> Iterator[Guess]:
    for theirs, ours in zip_longest(predictions.with_places(), gold):
        if theirs is None or ours is None:
            shorter, longer = (predictions.name, ours) if theirs is None else (name, theirs)
            raise InputError(f"{shorter} ends before the text at {longer[0]}. Both must hold the same texts.")
        if (text := theirs[1]["text"]) != ours[1]["text"]:
            raise InputError(f"{theirs[0]} has another text than {ours[0]}. Both must hold the same texts, in order.")
        spans: Any = {spans_of(text, [entity])[0]: entity.get("score") for entity in theirs[1]["entities"]}
        relations = gold_relations(*theirs) if has_relations(theirs[1]) else None
        confidence: Any = theirs[1].get("confidence")
        yield ours[1], Answer(Pair(text), spans, relations=relations, confidence=confidence), theirs[1]
    predictions.refuse_suspect_offsets()
