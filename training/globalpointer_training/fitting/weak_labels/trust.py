"""How far each source of doubtful labels is believed, type by type. The trusted documents are the measure."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.text.pairs import Pair, market_of, pair_of

from ...analysis.scores import Tally
from ...core.document import Document, gold_spans, is_annotated, is_trusted, with_types
from ...runtime.sharding import find_entities
from ..data.spool import Spool
from ..history import short_name
from .pseudo_labels import ONLY_NEAR

# The key under which a doubtful document has its source's number. Elasticsearch's exports have a "_source".
SOURCE = "_label_source"

LEAST_PRECISION, LEAST_RECALL = 0.75, 0.9
LEAST_USEFUL_F1 = 0.2
MOST_JUDGES = 2000


class Verdict(NamedTuple):
    spans_are_present: bool
    gaps_are_absent: bool


class LabelSource:
    """One file's documents by one kind of labeller, such as an LLM or a list.

    Args:
        is_incomplete: Its documents say that their entities are right, and that they may have more.
    """

    def __init__(self, name: str, is_incomplete: bool) -> None:
        self.name, self.is_incomplete = name, is_incomplete
        self.count, self.types, self.tally = 0, set[str](), Tally()
        self.markets, self.judges = set[str](), list[Document]()
        self.on_trusted_texts: dict[Pair, Document] = {}

    def choose_judges(self, trusted: Iterable[Document], market_key: str | None) -> None:
        """Another market's texts say little about how well it labels its own."""
        self.judges = list(islice((d for d in trusted if market_of(d, market_key) in self.markets), MOST_JUDGES))

    def measure(self, imitator: Predictor, context_key: str | None) -> None:
        """Where the source did not label a trusted text, a model that learned from it says what it would have."""
        for document, imitated in find_entities(imitator, self.judges):
            own = self.on_trusted_texts.get(pair_of(document, context_key))
            said = gold_spans(own) if own else imitated.spans
            self.tally.add((span for span in said if is_annotated(document, span.label)), gold_spans(document))

    def is_useful(self) -> bool:
        """Whether a model gains by learning its labels before the trusted ones."""
        per_type = self.tally.scores()["per_type"]
        return any(per_type[label]["f1"] >= LEAST_USEFUL_F1 for label in self.types & per_type.keys())

    def verdict(self, label: str) -> Verdict:
        """Each rate counts two more cases than were seen, so that a few lucky ones decide nothing."""
        correct, marked, wanted = self.tally.correct[label], self.tally.predicted[label], self.tally.gold[label]
        if not wanted:  # Nothing can judge it, so it is taken at its word.
            return Verdict(True, label in self.types and not self.is_incomplete)
        precision, recall = (correct + 1 + self.is_incomplete) / (marked + 2), (correct + 1) / (wanted + 2)
        return Verdict(precision >= LEAST_PRECISION, recall >= LEAST_RECALL)

    def judged(self, document: Document, labels: Iterable[str]) -> Document:
        """With only the entities that are believed, and the places where any others may be."""
        verdicts, marks = {label: self.verdict(label) for label in labels}, gold_spans(document)
        closed = [label for label in verdicts if verdicts[label].gaps_are_absent and is_annotated(document, label)]
        near: Any = {ONLY_NEAR: {label: [mark for mark in marks if mark.label == label] for label in closed}}
        return with_types(document, {label for label in verdicts if verdicts[label].spans_are_present}) | near

    def rows(self) -> Iterator[tuple[Any, ...]]:
        tally = self.tally
        for label in sorted(self.types):
            correct, marked, wanted = tally.correct[label], tally.predicted[label], tally.gold[label]
            rates = (f"{correct / total:.0%}" if total and wanted else "unknown" for total in (marked, wanted))
            spans, gaps = self.verdict(label)
            yield self.name, label, wanted, *rates, "present" if spans else "open", "absent" if gaps else "open"


def trust_table(sources: Iterable[LabelSource]) -> list[tuple[Any, ...]]:
    header = "source", "type", "trusted entities", "precision", "recall", "its spans", "its gaps"
    return [header, *(row for source in sources for row in source.rows())]


def note_sources(documents: Spool, context_key: str | None, market_key: str | None) -> Mapping[int, LabelSource]:
    """Give each doubtful document its source's number. It must come before corrections drop any of them."""
    trusted = {hash(pair_of(document, context_key)) for document in filter(is_trusted, documents)}
    numbers: dict[tuple[int, str, bool], int] = defaultdict(lambda: len(numbers))
    sources: dict[int, LabelSource] = {}

    def noted(reader: int, document: Any) -> Document:
        if is_trusted(document):
            return document
        labeller, is_incomplete = str(document.get("labelled_by") or "incomplete"), bool(document.get("incomplete"))
        if (number := numbers[reader, labeller, is_incomplete]) not in sources:
            sources[number] = LabelSource(f"{short_name(documents.readers[reader].name)} ({labeller})", is_incomplete)
        source = sources[number]
        source.types.update(entity["label"] for entity in document["entities"])
        source.markets.add(market_of(document, market_key))
        if hash(pair := pair_of(document, context_key)) in trusted and len(source.on_trusted_texts) < MOST_JUDGES:
            source.on_trusted_texts[pair] = document
        return document | {SOURCE: number}

    documents.revise(noted)
    for source in sources.values():
        source.choose_judges(filter(is_trusted, documents), market_key)
    return sources


def open_to_doubt(documents: Spool, sources: Mapping[int, LabelSource]) -> dict[int, LabelSource]:
    """Mark all their documents `incomplete`, for a first model to fill in. It returns the sources that have any."""

    def opened(_: int, document: Any) -> Document:
        if SOURCE not in document:
            return document
        sources[document[SOURCE]].count += 1
        return document | {"incomplete": True}

    documents.revise(opened)
    return {number: source for number, source in sources.items() if source.count}
