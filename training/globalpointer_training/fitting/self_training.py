"""Learning from raw and incompletely labelled texts: a first model fills them in, and a second learns from it all."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING

from modeling_globalpointer.predictor import PredictionOptions, Predictor

from ..core.document import Document, with_types
from .recipe import LIST_THRESHOLD, Recipe, most_marked_documents
from .spool import Spool
from .teaching import filled_in, unlabelled

if TYPE_CHECKING:
    from .run import Run

logger = logging.getLogger(__name__)

Documents = Callable[[], Iterable[Document]]


def self_taught(
    run: "Run", recipe: Recipe, labelled: Documents, raw: Spool, listed: Collection[str], old: Predictor | None
) -> Iterator[Document]:
    """The final model's documents. `listed` are the types that only the incomplete ones can teach."""

    def those(incomplete: bool) -> Iterator[Document]:
        return (document for document in labelled() if bool(document.get("incomplete")) == incomplete)

    if recipe.first_model:
        marked = islice(those(incomplete=True), most_marked_documents() if listed else 0)
        lessons = (with_types(document, listed) | {"annotated_labels": sorted(listed)} for document in marked)
        teacher = _first_model(run, recipe.first_model, chain(those(incomplete=False), lessons), listed)
    else:
        assert old, "Only an update can have nothing for a first model to learn."
        teacher = old
    sure = (document for _ in range(recipe.copies) for document in those(incomplete=False))
    return chain(sure, filled_in(teacher, chain(those(incomplete=True), map(unlabelled, raw))))


def _first_model(run: "Run", recipe: Recipe, documents: Iterable[Document], listed: Collection[str]) -> Predictor:
    logger.info("Training a first model, which will fill in the unlabelled and the incomplete texts.")
    predictor = run.predictor(run.fit(recipe, documents))
    predictor.defaults = PredictionOptions(threshold=dict.fromkeys(listed, LIST_THRESHOLD))
    logger.info("Training the final model.")
    return predictor
