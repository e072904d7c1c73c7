"""A `Predictor` over documents. Under `accelerate launch` the processes share the work, and each gets every result."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice, tee
from typing import Any

from modeling_globalpointer.answers.answer import Answer
from modeling_globalpointer.answers.plan import Plan
from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.text.pairs import Pair

from ..core.document import Document, blocks
from .processes import process_count, process_index, processes

REMEMBERED_CHARACTERS = 2_000_000  # Feeds repeat their titles, so the answers to about this much text are kept.


def find_entities(
    predictor: Predictor, documents: Iterable[Document], plan: Plan | None = None
) -> Iterator[tuple[Document, Answer]]:
    count, waiting = process_count(), deque[Any]()

    def shares() -> Iterator[list[Pair]]:
        for work in _with_new_pairs(predictor, documents):
            waiting.append(work)
            yield work[-1][process_index() :: count]

    for answers in predictor.answer_blocks(shares(), plan or predictor.plan()):
        (block, pairs, known, new), own = waiting.popleft(), answers.one_by_one()
        for index, share in enumerate(_of_all_processes(own) if count > 1 else [own]):
            known.update(zip(new[index::count], share, strict=True))
        yield from zip(block, map(known.__getitem__, pairs), strict=True)


def _with_new_pairs(
    predictor: Predictor, documents: Iterable[Document]
) -> Iterator[tuple[list[Document], list[Pair], dict[Pair, Any], list[Pair]]]:
    """Each block with its pairs, the dict that will hold their answers, and the pairs that no earlier block had."""
    documents, copies = tee(documents)
    stream, known, characters = predictor.pairs(copies), dict[Pair, Any](), 0
    for block in blocks(documents, scale=process_count()):
        pairs = list(islice(stream, len(block)))
        if characters > REMEMBERED_CHARACTERS:
            known, characters = {}, 0
        new = [pair for pair in dict.fromkeys(pairs) if pair not in known]
        known.update(dict.fromkeys(new))
        characters += sum([len(pair.text) + len(pair.context) + 50 for pair in new])  # An answer weighs something too.
        yield block, pairs, known, new
    next(stream, None)  # It gives its counts at its end.


def _of_all_processes(own: list[Answer]) -> list[list[Answer]]:
    from accelerate.utils import gather_object

    processes()  # They must have found each other.
    return gather_object([own])
