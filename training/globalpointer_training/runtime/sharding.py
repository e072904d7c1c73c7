"""A `Predictor` over documents. Under `accelerate launch` the processes share the work, and each gets every result."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import Any

from modeling_globalpointer.predictor import Plan, Predictor
from modeling_globalpointer.spans import Scored

from ..core.document import Document, blocks
from .processes import process_count, processes

# Feeds repeat their titles. Long texts seldom come twice, and would fill the memory.
REMEMBERED_TEXTS, LONGEST_REMEMBERED = 20_000, 500


def find_entities(
    predictor: Predictor, documents: Iterable[Document], plan: Plan | None = None
) -> Iterator[tuple[Document, Scored]]:
    recent: OrderedDict[str, Scored] = OrderedDict()
    for block in blocks(documents, scale=process_count()):
        found = {text: recent.pop(text, None) for text in dict.fromkeys(document["text"] for document in block)}
        new = [text for text, spans in found.items() if spans is None]
        results: dict[str, Any] = found | dict(zip(new, _shared_out(predictor, new, plan), strict=True))
        recent.update((text, spans) for text, spans in results.items() if len(text) <= LONGEST_REMEMBERED)
        while len(recent) > REMEMBERED_TEXTS:
            recent.popitem(last=False)
        yield from ((document, results[document["text"]]) for document in block)


def _shared_out(predictor: Predictor, texts: list[str], plan: Plan | None) -> list[Scored]:
    if (count := process_count()) == 1:
        return [spans for _, spans in predictor(texts, plan)]
    from accelerate.utils import gather_object

    own = texts[processes().process_index :: count]
    shares = gather_object([[spans for _, spans in predictor(own, plan)]])
    return [shares[index % count][index // count] for index in range(len(texts))]
