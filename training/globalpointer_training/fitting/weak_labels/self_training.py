"""Learning from raw texts and doubtful labels: a first model fills them in, and a second learns from it all."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from modeling_globalpointer.answers.plan import PredictionOptions
from modeling_globalpointer.answers.predictor import Predictor

from ...analysis.reports import table
from ...core.document import Document, with_types
from ..data.corpus import Corpus
from ..recipe import (
    IMITATED_DOCUMENTS,
    IMITATOR_THRESHOLD,
    MOST_PASSES,
    UNCHECKED_THRESHOLD,
    Recipe,
    most_marked_documents,
)
from .pseudo_labels import filled_in, unlabelled
from .trust import SOURCE, trust_table

if TYPE_CHECKING:
    from ..run import Run

logger = logging.getLogger(__name__)

Documents = Callable[[], Iterable[Any]]


def self_taught(
    run: "Run", recipe: Recipe, corpus: Corpus, complete: Documents, old: Predictor | None
) -> Iterator[Document]:
    """The final model's documents. `complete` gives those that are learned as they are."""
    weights = _measure_sources(run, recipe.imitator, corpus) if recipe.imitator else None
    teacher = _first_model(run, recipe.first_model, corpus, complete, weights) if recipe.first_model else old
    assert teacher, "Only an update can have nothing for a first model to learn."
    open_texts = chain(_judged(corpus), map(unlabelled, corpus.raw))
    return chain(_copies(recipe, complete), filled_in(teacher, open_texts))


def _copies(recipe: Recipe, documents: Documents) -> Iterator[Document]:
    return (document for _ in range(recipe.copies) for document in documents())


def _measure_sources(run: "Run", recipe: Recipe, corpus: Corpus) -> dict[str, Any] | None:
    """A model imitates each source. It returns the weights of the last useful one, which has learned from all those."""
    weights = None
    for number, source in sorted(corpus.sources.items(), key=lambda item: item[1].count):
        if not source.judges:
            continue
        logger.info(f"Training a model that imitates {source.name}, to measure that against the trusted labels.")
        step = -(-source.count // IMITATED_DOCUMENTS)
        sample = list(islice((d for d in corpus.documents if d.get(SOURCE) == number), 0, None, step))
        examples = (sample * MOST_PASSES)[:IMITATED_DOCUMENTS]
        fitted = run.fit(recipe, (_as_complete(document, source.types) for document in examples), weights=weights)
        imitator = replace(run.predictor(fitted), defaults=PredictionOptions(threshold=IMITATOR_THRESHOLD))
        source.measure(imitator, corpus.context_key)
        weights = fitted.model.state_dict() if source.is_useful() else weights
    rows = table(trust_table(corpus.sources.values()), justify=str.ljust)
    logger.info("\n".join(["How far each source is believed. The first model decides what is open:", *rows]))
    return weights


def _first_model(run: "Run", recipe: Recipe, corpus: Corpus, complete: Documents, weights: Any) -> Predictor:
    logger.info("Training a first model, which will fill in the raw texts and the doubtful labels.")
    unchecked = corpus.unchecked_types
    marked = islice(corpus.incomplete(), most_marked_documents() if unchecked else 0)
    examples = chain(_copies(recipe, complete), (_as_complete(document, unchecked) for document in marked))
    predictor = run.predictor(run.fit(recipe, examples, weights=weights))
    predictor = replace(predictor, defaults=PredictionOptions(threshold=dict.fromkeys(unchecked, UNCHECKED_THRESHOLD)))
    logger.info("Training the final model.")
    return predictor


def _as_complete(document: Document, labels: Iterable[str]) -> Document:
    """For those of these types that it was labelled for, and for no other."""
    annotated = document.get("annotated_labels")
    labels = set(labels) if annotated is None else set(labels).intersection(annotated)
    return with_types(document, labels) | {"annotated_labels": sorted(labels)}


def _judged(corpus: Corpus) -> Iterator[Document]:
    for document in corpus.incomplete():
        source = corpus.sources.get(document.get(SOURCE))
        yield source.judged(document, corpus.types) if source else document
