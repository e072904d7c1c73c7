"""What is wrong with a data set, found before any training."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from .formats.reading import Document, DocumentReader
from .options import DEV_SPLITS
from .statistics import DataStatistics

if TYPE_CHECKING:
    from .reach import Reach


def check(
    data: Any,
    *,
    eval_data: Any = None,
    eval_split: str | None = None,
    encoder: str | None = None,
    lowercase: bool = False,
    settings: dict[str, Any] | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """Describe a data set and its faults. The manual lists the report's keys.

    Args:
        data: Any source that `read_documents` takes.
        eval_data: Another, to search for shared texts and for types that `data` lacks.
        encoder: An encoder or a finished model, to find the entities that its tokens cannot express.
        lowercase: Whether its tokenizer is made to lower-case, as in `train`.
        settings: Fields of `GlobalPointerConfig`, such as `window_length`.
        reading: The options of `read_documents`.
    """
    reach = None
    if encoder is not None:
        from .models import has_fixed_splitting, load_config, load_tokenizer
        from .reach import Reach

        config = load_config(encoder, **settings or {})
        is_open = (settings or {}).get("split_tokens") is None and not has_fixed_splitting(encoder)
        reach = Reach(load_tokenizer(encoder, config, lowercase), config, choose_splitting=is_open)
    reader = DocumentReader(data, **reading)
    others: Iterable[Document] = [] if eval_data is None else eval_reader(eval_data, eval_split, reading)
    report = inspect(reader.with_places(), others, reach)
    return report | {"notes": dict(reader.notes), "suspect_offsets": reader.suspicion}


def eval_reader(source: Any, split: str | None, reading: dict[str, Any]) -> DocumentReader:
    return replace(DocumentReader(source, **reading), split=split, default_splits=DEV_SPLITS)


def inspect(
    documents: Iterable[tuple[str, Document]], eval_documents: Iterable[Document], reach: "Reach | None"
) -> dict[str, Any]:
    statistics = DataStatistics()
    for place, document in documents:
        statistics.add(place, document)
        if reach:
            reach.add(place, document)
    shared, unseen = 0, Counter[str]()
    for document in eval_documents:
        shared += statistics.has_text(document["text"])
        unseen.update(entity["label"] for entity in document["entities"] if entity["label"] not in statistics.types)
    return {
        **statistics.report(),
        "labels_differing_in_case": _differing_in_case([*statistics.types, *unseen]),
        "texts_shared_with_eval": shared,
        "types_only_in_eval": dict(unseen),
        **(reach.report() if reach else {"unaligned": None}),
    }


def _differing_in_case(labels: Sequence[str]) -> list[list[str]]:
    groups = defaultdict(list)
    for label in sorted(labels):
        groups[unicodedata.normalize("NFKC", label).casefold().strip(". ")].append(label)
    return [group for group in groups.values() if len(group) > 1]
