"""What a model is to know: its types, relations and markets. And which of the types each document was labelled for."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from modeling_globalpointer.text.markets import with_types
from modeling_globalpointer.text.settings import Settings

from ...core.document import Document, MarketNames, gold_relations
from ...core.errors import InputError
from ...formats.records import without
from .spool import Spool, Step, labelled_for, types_in

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Schema:
    types: list[str]
    relations: dict[str, list[list[str]]] | None
    markets: dict[str, dict[str, Any]] | None
    context_key: str | None
    market_key: str | None

    @cached_property
    def market_of(self) -> MarketNames:
        return MarketNames(self.market_key, self.markets or ())

    def types_for(self, document: Document) -> list[str]:
        """Its market's, or else all."""
        return (self.markets or {}).get(self.market_of(document), {}).get("types", self.types)

    def is_partly_labelled(self, document: Document) -> bool:
        annotated = document.get("annotated_labels")
        return annotated is not None and not set(self.types_for(document)).issubset(annotated)

    def limit_to(self, types_of_files: Mapping[int, Collection[str]]) -> Step:
        """A text says nothing of the types that its market lacks, or that its file was not labelled for."""

        def limited(source: int, document: Document) -> Document:
            types = self.types_for(document)
            if source in types_of_files:
                return labelled_for(document, (label for label in types if label in types_of_files[source]))
            return document if types is self.types else labelled_for(document, types)

        return limited


def choose_types(documents: Spool, old: Settings | None, drop_types: bool) -> list[str]:
    """With `drop_types`, an old type stays only if the data has an entity of it or a column for it."""
    kept = set(old.labels if old else ())
    if drop_types:
        kept &= set[str]().union(*(reader.types for reader in documents.readers))
    return sorted(kept.union(*documents.types))


def choose_relations(
    documents: Spool, old: Settings | None, wanted: bool | None, types: list[str]
) -> dict[str, list[list[str]]] | None:
    """For each label, the pairs of types that it joins in the data or in the old model."""
    inherited = (old and old.relation_types) or {}
    if not (bool(inherited) if wanted is None else wanted):
        return None
    seen = {(label, head, tail) for label in inherited for head, tail in inherited[label] if {head, tail} <= {*types}}
    for place, document in documents.with_places():
        seen.update((label, head.label, tail.label) for head, tail, label in gold_relations(place, document) or ())
    if wanted and not seen:
        raise InputError(f"{documents.name} holds no relations, so --relations has nothing to learn.")
    allowed = defaultdict(list)
    for label, *pair in sorted(seen):
        allowed[label].append(pair)
    return dict(allowed) or None


def choose_markets(
    documents: Spool, key: str | None, old: Settings | None, types: list[str], types_per_file: bool
) -> dict[str, dict[str, Any]] | None:
    """With `types_per_file`, a market has the types of its files. One that had only some types gains only its own."""
    if key is None:
        return None
    markets = with_types((old and old.markets) or {}, types)
    seen, market_of = defaultdict[str, set[str]](set), MarketNames(key, markets)
    for source, _, document in documents.with_sources():
        own = documents.types[source] if types_per_file else types_in(document)
        seen[market_of(document)] |= own
    seen.pop("", None)
    if not (seen or markets):
        raise InputError(f"No document of {documents.name} has a market under the key {key!r}.")
    old_types = set(types).intersection(old.labels if old else ())
    for name in sorted(seen.keys() | markets.keys()):
        if types_per_file or "types" in markets.get(name, {}):
            own = set(markets[name].get("types", old_types) if name in markets else ()) | seen.get(name, set())
            markets[name] = markets.get(name, {}) | {"types": sorted(own)}
    return {name: markets.get(name, {}) for name in sorted(seen.keys() | markets.keys())}


def without_thresholds(markets: Mapping[str, Any] | None) -> dict[str, Any] | None:
    return {name: without(own, "threshold") for name, own in markets.items()} if markets else None
