"""A `Predictor` over documents. Under `accelerate launch` the processes share the work, and each gets every result."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from itertools import islice, tee
from typing import Any

from modeling_globalpointer.answers.plan import Plan
from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.text.pairs import Pair
from modeling_globalpointer.text.spans import Scored

from ..core.document import Document, blocks
from .processes import process_count, processes

# Feeds repeat their titles. Long texts seldom come twice, and would fill the memory.
REMEMBERED_TEXTS, LONGEST_REMEMBERED = 20_000, 500


def find_entities(
    predictor: Predictor, documents: Iterable[Document], plan: Plan | None = None
) -> Iterator[tuple[Document, Scored]]:
    recent: OrderedDict[Pair, Scored] = OrderedDict()
    documents, copies = tee(documents)
    stream = predictor.pairs(copies)
    for block in blocks(documents, scale=process_count()):
        pairs = list(islice(stream, len(block)))
        found = {pair: recent.pop(pair, None) for pair in dict.fromkeys(pairs)}
        new = [pair for pair, spans in found.items() if spans is None]
        results: dict[Pair, Any] = found | dict(zip(new, _shared_out(predictor, new, plan), strict=True))
        recent.update((pair, spans) for pair, spans in results.items() if sum(map(len, pair)) <= LONGEST_REMEMBERED)
        while len(recent) > REMEMBERED_TEXTS:
            recent.popitem(last=False)
        yield from zip(block, map(results.__getitem__, pairs), strict=True)
    next(stream, None)  # It gives its counts at its end.


def _shared_out(predictor: Predictor, texts: list[Pair], plan: Plan | None) -> list[Scored]:
    if (count := process_count()) == 1:
        return [spans for _, spans in predictor.answers(texts, plan)]
    from accelerate.utils import gather_object

    own = texts[processes().process_index :: count]
    shares = gather_object([[spans for _, spans in predictor.answers(own, plan)]])
    return [shares[index % count][index // count] for index in range(len(texts))]
