"""A `Predictor` over documents. Under `accelerate launch` the processes share the work, and each gets every result."""

from collections.abc import Iterable, Iterator

from modeling_globalpointer.predictor import Plan, Predictor
from modeling_globalpointer.spans import Scored

from ..core.document import Document, blocks
from .processes import process_count, processes


def find_entities(
    predictor: Predictor, documents: Iterable[Document], plan: Plan | None = None
) -> Iterator[tuple[Document, Scored]]:
    for block in blocks(documents, scale=process_count()):
        yield from zip(block, _shared_out(predictor, [document["text"] for document in block], plan), strict=True)


def _shared_out(predictor: Predictor, texts: list[str], plan: Plan | None) -> list[Scored]:
    if (count := process_count()) == 1:
        return [spans for _, spans in predictor(texts, plan)]
    from accelerate.utils import gather_object

    own = texts[processes().process_index :: count]
    shares = gather_object([[spans for _, spans in predictor(own, plan)]])
    return [shares[index % count][index // count] for index in range(len(texts))]
