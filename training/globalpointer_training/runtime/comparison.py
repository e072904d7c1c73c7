"""Gold documents beside a model's predictions, or beside those in a file."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any

from tqdm.auto import tqdm

from modeling_globalpointer.predictor import Plan, Predictor
from modeling_globalpointer.spans import spans_of

from ..analysis.verdicts import Judged
from ..core.document import Document, gold_spans, is_annotated
from ..core.errors import InputError
from ..formats.reading import DocumentReader
from .loading import Model, load_predictor
from .options import RunOptions
from .processes import is_first_process, refuse_shared_stdin
from .sharding import find_entities

logger = logging.getLogger(__name__)

Guesser = Predictor | DocumentReader


def load_guesser(model: Model, options: Any) -> Guesser:
    """A model's predictor, or the reader of a file of predictions."""
    if not (isinstance(model, str | os.PathLike) and os.path.isfile(model)):
        return load_predictor(model, options)
    refuse_model_options(options)
    return DocumentReader(model)


def refuse_model_options(options: Any) -> None:
    for name in sorted(options.given(RunOptions).keys() - {"revision"}):
        raise InputError(f"--{name.replace('_', '-')} applies only to a model.")


def compare(guesser: Guesser, reader: DocumentReader, plan: Plan | None = None) -> Iterator[Judged]:
    refuse_shared_stdin(reader.source)
    results: Iterable[tuple[Document, Any]]
    if isinstance(guesser, Predictor):
        results = find_entities(guesser, (document for _, document in reader.with_places()), plan)
    else:
        results = _read_predictions(guesser, reader)
    types: Counter[str] = Counter()
    for document, found in tqdm(results, unit=" texts", disable=None if is_first_process() else True):
        gold = gold_spans(document)
        types.update(span.label for span in gold)
        yield Judged(
            document, gold, {span: score for span, score in found.items() if is_annotated(document, span.label)}
        )
    reader.refuse_suspect_offsets()
    known = guesser.settings.labels if isinstance(guesser, Predictor) else types
    if unknown := {label: count for label, count in types.items() if label not in known}:
        logger.warning(f"{reader.name}: the model lacks these types, which count as missed: {unknown}.")


def _read_predictions(predictions: DocumentReader, gold: DocumentReader) -> Iterator[tuple[Document, Any]]:
    for theirs, ours in zip_longest(predictions.with_places(), gold.with_places()):
        if theirs is None or ours is None:
            shorter, longer = (predictions, ours) if theirs is None else (gold, theirs)
            raise InputError(f"{shorter.name} ends before the text at {longer[0]}. Both must hold the same texts.")
        if (text := theirs[1]["text"]) != ours[1]["text"]:
            raise InputError(f"{theirs[0]} has another text than {ours[0]}. Both must hold the same texts, in order.")
        yield ours[1], {spans_of(text, [entity])[0]: entity.get("score") for entity in theirs[1]["entities"]}
    predictions.refuse_suspect_offsets()
