"""Learning from raw texts and doubtful labels: a first model fills them in, and the final one learns from it all."""

import logging
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, cast

from modeling_globalpointer.answers.predictor import Predictor

from ...analysis.reports import table
from ...core.document import Document, with_types
from ...formats.records import without
from ..data.corpus import Corpus
from ..recipe import (
    IMITATED_DOCUMENTS,
    IMITATOR_THRESHOLD,
    MOST_PASSES,
    UNCHECKED_THRESHOLD,
    Recipe,
    most_marked_documents,
)
from .pseudo_labels import ONLY_NEAR, pseudo_labelled, unlabelled
from .trust import Labeller, trust_table

if TYPE_CHECKING:
    from ..job import Job

logger = logging.getLogger(__name__)

_HELD_OUT = 15  # One in so many of a source's documents shows how well it can be imitated.


def fill_in(job: "Job", corpus: Corpus) -> Iterator[Document]:
    """The doubtful documents and the raw texts, as complete documents. It trains the drafts in the job's recipe."""
    recipe = job.recipe
    weights = _measure_sources(job, recipe.imitator, corpus) if recipe.imitator else None
    if recipe.first_model:
        teacher = _first_model(job, recipe.first_model, corpus, weights)
    else:
        assert corpus.update, "Only an update can have nothing for a first model to learn."
        teacher = corpus.update.old
    for document in pseudo_labelled(teacher, chain(_denoised(corpus), map(unlabelled, corpus.raw))):
        yield cast(Document, without(document, "incomplete", ONLY_NEAR) | {"labelled_by": "model"})


def repeated(documents: Iterable[Document], copies: int) -> Iterator[Document]:
    return (document for _ in range(copies) for document in documents)


def _measure_sources(job: "Job", recipe: Recipe, corpus: Corpus) -> dict[str, Any] | None:
    """A model imitates each source. It returns the weights of the last useful one, which has learned from all those."""
    weights = None
    for source in sorted(corpus.sources.values(), key=lambda source: source.documents.count):
        if not source.references:
            continue
        logger.info(f"Training a model that imitates {source.name}, to measure that against the trusted labels.")
        step = -(-source.documents.count // IMITATED_DOCUMENTS)
        sample = list(islice(source.documents, 0, None, step))
        held_out = slice(_HELD_OUT - 1, None, _HELD_OUT)
        unseen = sample[held_out]
        del sample[held_out]
        examples = (sample * MOST_PASSES)[:IMITATED_DOCUMENTS]
        imitator = job.draft(recipe, [_as_complete(document, source.types) for document in examples], weights)
        source.measure(imitator.predictor(IMITATOR_THRESHOLD), unseen, corpus.schema.context_key)
        weights = imitator.model.state_dict() if source.is_useful() else weights
    rows = table(trust_table(corpus.sources.values()), justify=str.ljust)
    logger.info("\n".join(["How far each source is believed. The first model decides what is open:", *rows]))
    return weights


def _first_model(job: "Job", recipe: Recipe, corpus: Corpus, weights: Any) -> Predictor:
    logger.info("Training a first model, which will fill in the raw texts and the doubtful labels.")
    unchecked = corpus.unchecked_types
    marked = (_as_complete(d, unchecked) for d in islice(corpus.doubtful, most_marked_documents() if unchecked else 0))
    first = job.draft(recipe, chain(repeated(corpus.complete, recipe.copies), marked), weights)
    logger.info("Training the final model.")
    return first.predictor(dict.fromkeys(unchecked, UNCHECKED_THRESHOLD))


def _as_complete(document: Document, labels: Iterable[str]) -> Document:
    """For those of these types that it was labelled for, and for no other."""
    annotated = document.get("annotated_labels")
    labels = set(labels) if annotated is None else set(labels).intersection(annotated)
    return with_types(document, labels) | {"annotated_labels": sorted(labels), "incomplete": False}


def _denoised(corpus: Corpus) -> Iterator[Document]:
    for file, _, document in corpus.doubtful.with_sources():
        source = corpus.sources.get(Labeller.of(file, document))
        yield source.denoised(document, corpus.schema.types) if source else document
