"""What can be said of documents without a tokenizer."""

import unicodedata
from bisect import bisect_left, bisect_right, insort
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate, islice, tee
from typing import Any, Protocol

from modeling_globalpointer.text.pairs import pair_of

from ..core.document import Document, MarketNames, blocks, has_relations

EXAMPLES = ENOUGH_TO_TELL = 20
RARE = 0.01  # Overlaps in fewer of the entities than this bring a model more wrong spans than right ones.

Bounds = tuple[int, int]


class Coverage(Protocol):
    """What a tokenizer adds to the report."""

    def add(self, documents: Sequence[tuple[str, Document]]) -> None: ...

    def report(self) -> dict[str, Any]: ...


class DataStatistics:
    """Gathers counts one document at a time. Of each text with its context, it keeps two hashes."""

    def __init__(self, context_key: str | None = None, market_key: str | None = None) -> None:
        self._context_key, self._market_key = context_key, market_key
        self._markets, self._market_of = Counter[str](), MarketNames(market_key)
        self._market_types: dict[str, Counter[str]] = defaultdict(Counter)
        self.types: Counter[str] = Counter()
        self._relations: Counter[str] = Counter()
        self._counts: Counter[str] = Counter()
        self._text_lengths: Counter[int] = Counter()
        self._span_lengths: Counter[int] = Counter()
        self._labellers: Counter[str] = Counter()
        self._annotations: dict[int, int] = {}
        self._examples: dict[str, list[str]] = defaultdict(list)

    def has_text(self, document: Document) -> bool:
        return hash(pair_of(document, self._context_key)) in self._annotations

    def add(self, place: str, document: Document) -> None:
        text = document["text"]
        entities = [(entity["start"], entity["end"], entity["label"]) for entity in document["entities"]]
        distinct = frozenset(entities)
        bounds = {(start, end) for start, end, _ in distinct}
        self.types.update(label for _, _, label in entities)
        self._text_lengths[len(text)] += 1
        self._span_lengths.update(end - start for start, end, _ in entities)

        if market := self._market_of(document):
            self._markets[market] += 1
            self._market_types[market].update(label for _, _, label in entities)
        if labeller := document.get("labelled_by"):
            self._labellers[str(labeller)] += 1
        if is_ours := has_relations(document):
            self._relations.update(relation["label"] for relation in document["relations"])
        key = hash(pair_of(document, self._context_key))
        is_repeated = key in self._annotations
        found = {
            "documents_without_entities": int(not entities),
            "nested_entities": sum(map(bool, nesting_depths(bounds).values())),
            "crossing_entities": _count_crossing(bounds),
            "duplicate_entities": len(entities) - len(distinct),
            "spans_with_several_types": sum(n > 1 for n in Counter(entity[:2] for entity in distinct).values()),
            "entities_with_edge_whitespace": sum(text[s].isspace() or text[e - 1].isspace() for s, e, _ in entities),
            "documents_with_unread_relations": int(bool(document.get("relations")) and not is_ours),
            "relations_to_themselves": sum(r["head"] == r["tail"] for r in document["relations"]) if is_ours else 0,
            "duplicate_texts": int(is_repeated),
            "conflicting_texts": int(self._annotations.setdefault(key, hash(distinct)) != hash(distinct)),
        }
        found |= {"missing_markets": int(not market)} if self._market_key else {}
        self._counts.update(found)
        for name, count in found.items():
            if count and len(self._examples[name]) < EXAMPLES:
                self._examples[name].append(place)

    def report(self) -> dict[str, Any]:
        return {
            "documents": self._text_lengths.total(),
            "entities": self.types.total(),
            "per_type": dict(self.types.most_common()),
            "relations": self._relations.total(),
            "per_relation": dict(self._relations.most_common()),
            "text_characters": spread(self._text_lengths),
            "span_characters": spread(self._span_lengths),
            **self._counts,
            "labelled_by": dict(self._labellers),
            "examples": dict(self._examples),
        } | ({"markets": {name: self._market(name) for name in sorted(self._markets)}} if self._market_key else {})

    def _market(self, name: str) -> dict[str, Any]:
        types = self._market_types[name]
        return {"documents": self._markets[name], "entities": types.total(), "per_type": dict(types.most_common())}


def inspect(
    documents: Iterable[tuple[str, Document]],
    eval_documents: Iterable[Document],
    coverage: Coverage | None,
    context_key: str | None = None,
    market_key: str | None = None,
) -> dict[str, Any]:
    statistics = DataStatistics(context_key, market_key)
    placed, copies = tee(documents)
    for block in blocks(document for _, document in copies):
        own = list(islice(placed, len(block)))
        for place, document in own:
            statistics.add(place, document)
        if coverage:
            coverage.add(own)
    shared, unseen = 0, Counter[str]()
    for document in eval_documents:
        shared += statistics.has_text(document)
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


def overlap_of(report: dict[str, Any]) -> str:
    """The strictest `overlap` that the entities of a report nearly all obey."""
    if (crossing := report["crossing_entities"]) > RARE * report["entities"]:
        return "all"
    others = report["nested_entities"] + report["spans_with_several_types"]
    return "nested" if crossing + others > RARE * report["entities"] else "flat"


def covered_share(documents: Iterable[Document], market_key: str | None) -> float | None:
    """The share of texts whose entities hold every letter and digit, in the market where that is lowest."""
    markets, market_of = defaultdict[str, Counter[bool]](Counter), MarketNames(market_key)
    for document in documents:
        left_over = list(document["text"])
        for entity in document["entities"]:
            left_over[entity["start"] : entity["end"]] = " " * (entity["end"] - entity["start"])
        markets[market_of(document)][not any(map(str.isalnum, left_over))] += 1
    telling = (counts for counts in markets.values() if counts.total() >= ENOUGH_TO_TELL)
    return min((counts[True] / counts.total() for counts in telling), default=None)


def nesting_depths(spans: Iterable[Bounds]) -> dict[Bounds, int]:
    """How many longer spans hold each."""
    depths, ends = {}, list[int]()
    for start, end in sorted(set(spans), key=lambda span: (span[0], -span[1])):
        depths[start, end] = len(ends) - bisect_left(ends, end)
        insort(ends, end)
    return depths


def _count_crossing(spans: Iterable[Bounds]) -> int:
    """How many spans start inside an earlier one and end after it."""
    count, ends = 0, list[int]()
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        count += bisect_right(ends, start) < bisect_left(ends, end)
        insort(ends, end)
    return count


def spread(counts: Counter[int]) -> dict[str, int]:
    values = sorted(counts) or [0]
    running = list(accumulate(counts[value] for value in values))
    shares = {"min": 0, "median": 0.5, "p99": 0.99, "max": 1}
    return {name: values[bisect_left(running, share * running[-1])] for name, share in shares.items()}
