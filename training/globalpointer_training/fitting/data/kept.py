"""The documents that are kept beside a model: choosing them, writing them, and reading them for an update."""

import heapq
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

from modeling_globalpointer.text.pairs import CONTEXT, MARKET, context_of, market_of, pair_of
from modeling_globalpointer.text.settings import Settings

from ...core.document import Document, gold_spans, is_by_person, with_types
from ...core.kept_labels import CORRECTIONS, FIRST_LABELS, NOTE, NOTE_TITLE, UPDATES, kept_files
from ...formats.documents import DocumentReader
from ...formats.options import AS_WRITTEN
from ...formats.writing import write_documents
from .schema import Schema
from .spool import Spool, labelled_for, types_in

MOST_KEPT = 20_000  # Of the first training, and as many of all updates. Corrections have no limit.
_OF_EACH_KIND = 5  # A sample has this many documents of each type in each market, as far as its size allows.

_NOTE = f"""{NOTE_TITLE}

An update of the model beside this folder replays these documents. They hold your texts, and are never uploaded or
exported. Move or copy this folder together with the model. `globalpointer view` and `convert` read it.

- `{FIRST_LABELS}`: the first training's documents, or a sample of {MOST_KEPT:,} with each market and type.
- `{CORRECTIONS}`: every document of an update that the model before it got wrong.
- `{UPDATES}`: the updates' other documents, or such a sample of them.
- `tuning/`: what the model was tuned on. It is never trained on.
"""


def read_kept(model: str, old: Settings | None, schema: Schema, path: Path) -> Spool:
    """The documents beside an old model, as they stand under the new one's schema. An encoder has none."""
    kept = Spool.read([DocumentReader(file, AS_WRITTEN) for file in kept_files(model)] if old and model else [], path)
    if old is None:
        return kept
    types, old_types = set(schema.types), set(old.labels)

    def carried_over(_: int, document: Any) -> Document:
        if schema.market_key != old.market and (market := market_of(document, old.market)):
            document = document | {MARKET: market}
        if schema.context_key != old.context and (context := context_of(document, old.context)):
            document = document | {CONTEXT: context}
        if not types_in(document) <= types:
            document = with_types(document, types)
        # It was not labelled for the types that came later.
        return document if types <= old_types else labelled_for(document, types & old_types)

    return kept.map(carried_over)


def of_file(kept: Spool, *names: str) -> Spool:
    numbers = {number for number, reader in enumerate(kept.readers) if reader.source.name in names}
    return kept.filter(lambda number, _: number in numbers)


def has_first_labels(kept: Spool) -> bool:
    """A model from the Hub has none, and its updates keep only their own."""
    return any(reader.source.name == FIRST_LABELS for reader in kept.readers)


def sample(parts: Sequence[Iterable[Document]], size: int, market_key: str | None, seed: int) -> Iterator[Document]:
    """Up to `size` documents, in their order, with some of each type in each market. It reads the parts twice.

    People's labels come before a model's.
    """
    generator, kinds = random.Random(seed), defaultdict[Any, list[Any]](list)
    for number, document in enumerate(chain(*parts)):
        entry, market = (is_by_person(document) + generator.random(), number), market_of(document, market_key)
        for kind in (None, *((market, label) for label in types_in(document) or [None])):
            heapq.heappush(kinds[kind], entry)
            if len(kinds[kind]) > (_OF_EACH_KIND if kind else size):
                heapq.heappop(kinds[kind])
    any_kind = sorted(kinds.pop(None, ()), reverse=True)
    in_turns = sorted(chain(*(zip(count(), sorted(heap, reverse=True)) for heap in kinds.values())))
    chosen = set(islice(dict.fromkeys(number for _, number in (*(entry for _, entry in in_turns), *any_kind)), size))
    return (document for number, document in enumerate(chain(*parts)) if number in chosen)


def identity(document: Document, context_key: str | None, market_key: str | None) -> int:
    """It is the same for two documents that label one text alike."""
    others = repr([document.get("annotated_labels"), document.get("relations")])
    return hash((pair_of(document, context_key, market_key), frozenset(gold_spans(document)), others))


def write_kept(files: Mapping[str, Sequence[Iterable[Document]]], schema: Schema, folder: Path) -> tuple[int, int]:
    """Write each file from its parts. What an earlier part has is left out, as a user may well give old data again.

    Returns:
        How many documents are kept, and of how many.
    """
    folder.mkdir(parents=True, exist_ok=True)
    (folder / NOTE).write_text(_NOTE, "utf-8")
    seen, kept, total = set[int](), 0, 0

    def unseen(parts: Sequence[Iterable[Document]]) -> Iterator[Document]:
        for part in parts:
            own = set()
            for document in part:
                own.add(key := identity(document, schema.context_key, schema.market_key))
                if key not in seen:
                    yield document
            seen.update(own)

    for name, parts in files.items():
        documents = Spool.of(unseen(parts), folder / f".{name}")
        size = documents.count if name == CORRECTIONS else min(documents.count, MOST_KEPT)
        if size:
            write_documents(sample([documents], size, schema.market_key, seed=0), folder / name)
        kept, total = kept + size, total + documents.count
        documents.path.unlink()
    return kept, total
