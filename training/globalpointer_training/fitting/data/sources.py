"""The sources of a training's documents, and which of them wins where they label one text differently."""

import logging
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from modeling_globalpointer.text.pairs import pair_of

from ...core.document import Document, gold_relations, gold_spans, has_relations, is_annotated, is_by_person, with_types
from ...formats.documents import DocumentReader
from ...formats.options import DEV_SPLITS, ReadingOptions
from ...runtime.model_files import read_config
from ..options import TrainingOptions
from .spool import Spool

logger = logging.getLogger(__name__)


def each_source(data: Any, may_be_texts: bool = False) -> list[Any]:
    """A list of paths is several sources. Any other list is one, and so is a list of texts that names no file."""
    is_several = isinstance(data, list | tuple) and data and all(isinstance(item, str | os.PathLike) for item in data)
    if is_several and may_be_texts and len(data) > 1:
        is_several = os.path.exists(data[0]) or isinstance(data[0], os.PathLike)
    return list(data) if is_several else [] if data is None else [data]


def keys_about_texts(model: Any, given: Mapping[str, Any]) -> list[str | None]:
    """The keys of a text's context and market, by the options or else its config. They are never types."""
    saved = {} if model is None else read_config(model)
    return [given.get(name) or saved.get(name) for name in ("context", "market")]


def held_out_readers(
    training: TrainingOptions, reading: ReadingOptions, not_types: Sequence[str | None]
) -> list[DocumentReader]:
    reading = replace(reading, split=training.eval_split)
    return [
        DocumentReader(source, reading, DEV_SPLITS, not_types=not_types) for source in each_source(training.eval_data)
    ]


class Standing(NamedTuple):
    """How far a labelling is trusted. A person's beats a model's, which beats a list's. Then the later file wins."""

    is_complete: bool
    is_by_person: bool
    source: int

    @classmethod
    def of(cls, source: int, document: Document) -> "Standing":
        return cls(not document.get("incomplete"), is_by_person(document), source)


def apply_corrections(documents: Spool, raw: Spool, context_key: str | None) -> int:
    """Leave each type of each text to its most trusted labelling. Returns how many documents that overruled."""

    def key(document: Document) -> int:
        return hash(pair_of(document, context_key))

    first: dict[int, Standing] = {}
    contested = set()
    for source, _, document in documents.with_sources():
        if first.setdefault(key(document), standing := Standing.of(source, document)) != standing:
            contested.add(key(document))
    rivals: dict[int, dict[Standing, Document]] = defaultdict(dict)
    for source, _, document in documents.with_sources() if contested else ():
        if key(document) in contested:
            rivals[key(document)][Standing.of(source, document)] = document

    overruled, types = 0, set[str]().union(*documents.types)

    def settled(source: int, document: Document) -> Document | None:
        nonlocal overruled
        standing = Standing.of(source, document)
        winners = [other for its, other in rivals.get(key(document), {}).items() if its > standing]
        complete = [winner for winner in winners if not winner.get("incomplete")]
        differs = any(_contradicts(winner, document) for winner in winners)
        overruled += differs
        if complete and (differs or not standing.is_complete):
            return _left_by(complete, document, types)
        return None if differs else document

    if contested:
        documents.revise(settled)
    # A first model would label these again, and perhaps otherwise.
    if raw.count:
        raw.revise(lambda _, document: None if key(document) in first else document)
    if overruled:
        logger.info(f"{overruled:,} documents were overruled by a complete or a later labelling of the same text.")
    return overruled


def _contradicts(winner: Document, loser: Document) -> bool:
    """On the types that both were labelled for. The gaps of an incomplete document contradict nothing."""
    if winner.get("incomplete"):
        pairs = product(gold_spans(winner), gold_spans(loser))
        return any(one != other and one.overlaps(other) for one, other in pairs)
    ours, theirs = (
        {span for span in gold_spans(each) if is_annotated(winner, span.label) and is_annotated(loser, span.label)}
        for each in (winner, loser)
    )
    if loser.get("incomplete"):
        return not theirs <= ours
    relations = [gold_relations("a document", each) if has_relations(each) else None for each in (winner, loser)]
    return ours != theirs or (None not in relations and set(relations[0] or ()) != set(relations[1] or ()))


def _left_by(winners: list[Document], loser: Document, types: set[str]) -> Document | None:
    """The loser with only the types that no winner was labelled for, if there are any."""
    left = {label for label in types if is_annotated(loser, label) and not any(is_annotated(w, label) for w in winners)}
    return with_types(loser, left) | {"annotated_labels": sorted(left), "relations": None} if left else None
