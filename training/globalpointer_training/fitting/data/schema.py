"""What a model is to know: its types, relations and markets, from the data and from any model that it updates."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from modeling_globalpointer.text.markets import with_types
from modeling_globalpointer.text.pairs import market_of
from modeling_globalpointer.text.settings import Settings

from ...core.document import Document, gold_relations
from ...core.errors import InputError
from ...formats.records import without
from .spool import Spool, labelled_for

logger = logging.getLogger(__name__)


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
    seen: dict[str, set[str]] = defaultdict(set)
    for source, _, document in documents.with_sources():
        own = documents.types[source] if types_per_file else _types_in(document)
        seen[market_of(document, key)] |= own
    seen.pop("", None)
    markets = with_types((old and old.markets) or {}, types)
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


def limit_to_markets(documents: Spool, key: str | None, markets: Mapping[str, Any] | None) -> None:
    """A text says nothing of the types that its market lacks."""

    def limited(source: int, document: Document) -> Document:
        types = types_of_market(document, key, markets)
        return document if types is None else labelled_for(document, {*types, *_types_in(document)})

    if any("types" in own for own in (markets or {}).values()):
        documents.revise(limited)


def types_of_market(document: Document, key: str | None, markets: Mapping[str, Any] | None) -> list[str] | None:
    return (markets or {}).get(market_of(document, key), {}).get("types")


def limit_to_files(documents: Spool, old: Settings) -> None:
    """A file must not unteach the old types that it was not labelled for.

    That is so if it has a column for each of its types, but none for those, or if it has only new types.
    """
    scopes = {}
    for source, reader in enumerate(documents.readers):
        is_adding = reader.types and reader.types.isdisjoint(old.labels)
        if (is_adding or reader.names_types) and (others := sorted(set(old.labels) - reader.types)):
            logger.info(f"{reader.name} was not labelled for {others!r:.200}, so the model's answers for those stay.")
            scopes[source] = reader.types

    def limited(source: int, document: Document) -> Document:
        return labelled_for(document, scopes[source]) if source in scopes else document

    if scopes:
        documents.revise(limited)


def _types_in(document: Document) -> set[str]:
    return {entity["label"] for entity in document["entities"]}
