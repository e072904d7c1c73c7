"""What is wrong with a data set, found before any training."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from modeling_globalpointer.settings import WindowSettings

from ..analysis.statistics import DataStatistics
from ..analysis.token_coverage import TokenCoverage
from ..core.document import Document
from ..core.hub_names import claim_revision
from ..formats.documents import DocumentReader
from ..formats.options import DEV_SPLITS
from ..formats.values import FOUND_TWICE, NOT_FOUND
from ..runtime.model_files import read_config
from .options import CheckOptions


def check(data: Any, **keywords: Any) -> dict[str, Any]:
    """Describe a data set and its faults. The manual lists the report's keys.

    Args:
        data: Any source that `read_documents` takes.
    """
    options, coverage = CheckOptions.parse(keywords), None
    if options.encoder is not None:
        from ..runtime.pretrained import load_config, load_tokenizer

        encoder, settings = (
            claim_revision(options.encoder, options),
            (options.settings or {}) | options.given(WindowSettings),
        )
        config = load_config(encoder, **settings)
        tokenizer = load_tokenizer(encoder, config, options.lowercase)
        coverage = TokenCoverage(tokenizer, config, open_settings(encoder, settings))
    reader = DocumentReader(data, options)
    report = inspect(reader.with_places(), chain(*held_out_readers(options)), coverage)
    values = {"values_not_found": NOT_FOUND, "values_found_twice": FOUND_TWICE}
    return report | {
        "interpretation": reader.interpretation,
        "notes": dict(reader.notes),
        "suspect_offsets": reader.suspicion,
        **{name: reader.notes[note] for name, note in values.items()},
        "value_examples": {name: reader.context.examples.get(note, []) for name, note in values.items()},
    }


def open_settings(encoder: str, given: dict[str, Any]) -> set[str]:
    """The settings that neither the user nor an earlier training has fixed."""
    saved = read_config(encoder)
    return {name for name in WindowSettings.declared() if given.get(name) is None and name not in saved}


def each_source(data: Any, may_be_texts: bool = False) -> list[Any]:
    """A list of paths is several sources. Any other list is one, and so is a list of texts that names no file."""
    is_several = isinstance(data, list | tuple) and data and all(isinstance(item, str | os.PathLike) for item in data)
    if is_several and may_be_texts and len(data) > 1:
        is_several = os.path.exists(data[0]) or isinstance(data[0], os.PathLike)
    return list(data) if is_several else [] if data is None else [data]


def held_out_readers(options: Any) -> list[DocumentReader]:
    reading = replace(options, split=options.eval_split)
    return [DocumentReader(source, reading, DEV_SPLITS) for source in each_source(options.eval_data)]


def inspect(
    documents: Iterable[tuple[str, Document]], eval_documents: Iterable[Document], coverage: TokenCoverage | None
) -> dict[str, Any]:
    statistics = DataStatistics()
    for place, document in documents:
        statistics.add(place, document)
        if coverage:
            coverage.add(place, document)
    shared, unseen = 0, Counter[str]()
    for document in eval_documents:
        shared += statistics.has_text(document["text"])
        unseen.update(entity["label"] for entity in document["entities"] if entity["label"] not in statistics.types)
    return {
        **statistics.report(),
        "labels_differing_in_case": _differing_in_case([*statistics.types, *unseen]),
        "texts_shared_with_eval": shared,
        "types_only_in_eval": dict(unseen),
        **(coverage.report() if coverage else {"unaligned": None}),
    }


def _differing_in_case(labels: Sequence[str]) -> list[list[str]]:
    groups = defaultdict(list)
    for label in sorted(labels):
        groups[unicodedata.normalize("NFKC", label).casefold().strip(". ")].append(label)
    return [group for group in groups.values() if len(group) > 1]
