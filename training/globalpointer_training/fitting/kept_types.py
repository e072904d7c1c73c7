"""Training a model further on data that was labelled for only some of its types."""

import logging
from collections.abc import Iterable, Iterator

from ..core.document import Document, is_annotated
from ..runtime.loading import load_predictor
from ..runtime.model_files import is_trained, read_config
from ..runtime.options import RunOptions
from ..runtime.sharding import find_entities
from .options import TrainOptions
from .spool import Spool

logger = logging.getLogger(__name__)


def types_to_keep(encoder: str, documents: Spool) -> set[str]:
    """The model's types that the data has no entity of, if the data does not claim to be complete."""
    if not (documents.is_partly_labelled and is_trained(encoder)):
        return set()
    return set(read_config(encoder).get("id2label", {}).values()).difference(*documents.types)


def with_kept_types(documents: Iterable[Document], kept: set[str], options: TrainOptions) -> Iterable[Document]:
    """With no loss of its own, a type is soon forgotten as the encoder moves. So the model labels it for itself."""
    if not kept:
        return documents
    logger.info(
        f"Keeping {len(kept):,} types that the data lacks, from the model's own answers: {sorted(kept)!r:.200}."
    )
    predictor = load_predictor(options.encoder, RunOptions.parse({"types": kept, "precision": options.precision}))

    def labelled() -> Iterator[Document]:
        for document, spans in find_entities(predictor, documents):
            if (annotated := document.get("annotated_labels")) is not None:
                document["entities"] += [span._asdict() for span in spans if not is_annotated(document, span.label)]
                document["annotated_labels"] = [*annotated, *kept]
            yield document

    return labelled()
