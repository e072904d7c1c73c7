"""A text's predictions beside its gold, each pair judged."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from tqdm.auto import tqdm

from modeling_globalpointer.document_encoder import Gold, gold_entities

from .errors import InputError
from .formats.reading import Document, DocumentReader
from .prediction import Entities, Model, as_pipeline, find_entities
from .processes import processes, refuse_shared_stdin

logger = logging.getLogger(__name__)

ERRORS = ("missed", "false_hit", "wrong_type", "wrong_boundary")


class Judged(NamedTuple):
    document: Document
    gold: list[Gold]
    predicted: dict[Gold, float | None]  # With their scores.


class Verdict(NamedTuple):
    kind: str  # "correct", or one of ERRORS
    gold: Gold | None
    predicted: Gold | None


def is_predictions_file(model: Model) -> bool:
    return isinstance(model, str | os.PathLike) and Path(model).is_file()


def compare(model: Model, reader: DocumentReader, **options: Any) -> Iterator[Judged]:
    """`model` may also be a file of predictions for the same texts. `options` go to the pipeline."""
    refuse_shared_stdin(reader.source)
    if is_predictions_file(model):
        results, known_types = _read_predictions(DocumentReader(model), reader), None
    else:
        pipeline = as_pipeline(model)
        results = find_entities(pipeline, (document for _, document in reader.with_places()), **options)
        known_types = pipeline.model.config.label2id
    types: Counter[str] = Counter()
    for document, found in tqdm(results, unit=" texts", disable=None if processes().is_main_process else True):
        text, annotated = document["text"], document.get("annotated_labels")
        gold = gold_entities(text, document["entities"])
        types.update(entity.label for entity in gold)
        scores = {gold_entities(text, [entity])[0]: entity.get("score") for entity in found}
        yield Judged(
            document, gold, {e: score for e, score in scores.items() if annotated is None or e.label in annotated}
        )
    reader.refuse_suspect_offsets()
    if known_types and (unknown := {label: count for label, count in types.items() if label not in known_types}):
        logger.warning(f"{reader.name}: the model lacks these types, which count as missed: {unknown}.")


def _read_predictions(predictions: DocumentReader, gold: DocumentReader) -> Iterator[tuple[Document, Entities]]:
    for theirs, ours in zip_longest(predictions.with_places(), gold.with_places()):
        if theirs is None or ours is None:
            shorter, longer = (predictions, ours) if theirs is None else (gold, theirs)
            raise InputError(f"{shorter.name} ends before the text at {longer[0]}. Both must hold the same texts.")
        if theirs[1]["text"] != ours[1]["text"]:
            raise InputError(f"{theirs[0]} has another text than {ours[0]}. Both must hold the same texts, in order.")
        yield ours[1], theirs[1]["entities"]
    predictions.refuse_suspect_offsets()


def judge(gold: Iterable[Gold], predicted: Iterable[Gold]) -> list[Verdict]:
    """Pair each entity at most once: exactly, else with the same edges, else with the overlap of its own type."""
    wanted, found = set(gold), set(predicted)
    verdicts = [Verdict("correct", entity, entity) for entity in sorted(wanted & found)]
    wanted, found = wanted - found, found - wanted
    for _, one, other in sorted(_near_pairs(wanted, found)):
        if one in wanted and other in found:
            verdicts.append(Verdict("wrong_boundary" if one.label == other.label else "wrong_type", one, other))
            wanted.remove(one)
            found.remove(other)
    verdicts += [Verdict("missed", entity, None) for entity in sorted(wanted)]
    return verdicts + [Verdict("false_hit", None, entity) for entity in sorted(found)]


def _near_pairs(gold: set[Gold], predicted: set[Gold]) -> Iterator[tuple[int, Gold, Gold]]:
    """Overlapping pairs that differ in type or in edges but not both, with how far their edges lie apart."""
    open_entities: list[Gold] = []
    for entity in sorted(gold | predicted):
        open_entities = [earlier for earlier in open_entities if earlier.end > entity.start]
        for earlier in open_entities:
            distance = abs(entity.start - earlier.start) + abs(entity.end - earlier.end)
            if (earlier in gold) != (entity in gold) and (distance == 0 or earlier.label == entity.label):
                yield (distance, earlier, entity) if earlier in gold else (distance, entity, earlier)
        open_entities.append(entity)
