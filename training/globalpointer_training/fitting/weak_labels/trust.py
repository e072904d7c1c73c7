"""How far each source of doubtful labels is believed, type by type. The trusted documents are the measure."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.text.pairs import Pair, market_of, pair_of
from modeling_globalpointer.text.spans import Span

from ...analysis.scores import Tally
from ...core.document import Document, gold_spans, is_annotated, is_trusted, with_types
from ...runtime.sharding import find_entities
from ..data.spool import Spool, types_in
from ..history import short_name
from .pseudo_labels import ONLY_NEAR

LEAST_PRECISION, LEAST_RECALL = 0.75, 0.9
LEAST_USEFUL_F1 = 0.2
LEAST_GOOD_F1, LEAST_GOOD_RATE = 0.65, 0.5
# An imitator's F1 on the trusted labels, over that on its source's own. Below these, the source follows other rules
# than the trusted labels do. Above them, it follows hardly any.
GOOD_FIT = 0.9, 1.5
MOST_REFERENCES = 2000


class Verdict(NamedTuple):
    spans_are_present: bool
    gaps_are_absent: bool


class Labeller(NamedTuple):
    """What the documents of one source share."""

    file: int
    name: str
    is_incomplete: bool  # They say that their entities are right, and that they may have more.

    @classmethod
    def of(cls, file: int, document: Document) -> "Labeller":
        return cls(file, str(document.get("labelled_by") or "incomplete"), bool(document.get("incomplete")))


@dataclass
class LabelSource:
    """One file's documents by one kind of labeller, such as an LLM or a list."""

    name: str
    is_incomplete: bool
    documents: Spool
    types: set[str] = field(default_factory=set)
    references: list[Document] = field(default_factory=list)  # The trusted documents that it is measured on.
    on_trusted_texts: dict[Pair, Document] = field(default_factory=dict)  # Its own labels of any of those.
    tally: Tally = field(default_factory=Tally)
    is_good: bool = False  # Its mistakes are mere slips, of which a first model would make more than it mends.

    def measure(self, imitator: Predictor, unseen: Iterable[Document], context_key: str | None) -> None:
        """Where the source did not label a trusted text, a model that learned from it says what it would have.

        Args:
            unseen: Documents of the source that the imitator did not learn from.
        """
        on_trusted, on_own = Tally(), Tally()
        for document, imitated in find_entities(imitator, unseen):
            _count(on_own, imitated.spans, document)
        for document, imitated in find_entities(imitator, self.references):
            own = self.on_trusted_texts.get(pair_of(document, context_key))
            _count(self.tally, gold_spans(own) if own else imitated.spans, document)
            _count(on_trusted, imitated.spans, document)
        f1, trusted_fit, own_fit = (self._f1(tally) for tally in (self.tally, on_trusted, on_own))
        fits = GOOD_FIT[0] * own_fit <= trusted_fit <= GOOD_FIT[1] * own_fit
        self.is_good = not self.is_incomplete and f1 >= LEAST_GOOD_F1 and fits

    def _f1(self, tally: Tally) -> float:
        """Over the types that both it and the trusted documents have."""
        types = [label for label in self.types if self.tally.gold[label]]
        total = sum(tally.predicted[label] + tally.gold[label] for label in types)
        return 2 * sum(tally.correct[label] for label in types) / max(1, total)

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
        if self.is_good and min(precision, recall) >= LEAST_GOOD_RATE:
            return Verdict(True, True)
        return Verdict(precision >= LEAST_PRECISION, recall >= LEAST_RECALL)

    def denoised(self, document: Document, labels: Iterable[str]) -> Document:
        """As an incomplete document, with only the entities that are believed and the places where others may be."""
        verdicts, marks = {label: self.verdict(label) for label in labels}, gold_spans(document)
        closed = [label for label in verdicts if verdicts[label].gaps_are_absent and is_annotated(document, label)]
        near = {label: [mark for mark in marks if mark.label == label] for label in closed}
        gaps: Any = {"incomplete": True, ONLY_NEAR: near}
        return with_types(document, {label for label in verdicts if verdicts[label].spans_are_present}) | gaps

    def rows(self) -> Iterator[tuple[Any, ...]]:
        tally = self.tally
        for label in sorted(self.types):
            correct, marked, wanted = tally.correct[label], tally.predicted[label], tally.gold[label]
            rates = (f"{correct / total:.0%}" if total and wanted else "unknown" for total in (marked, wanted))
            spans, gaps = self.verdict(label)
            yield self.name, label, wanted, *rates, "present" if spans else "open", "absent" if gaps else "open"


def _count(tally: Tally, said: Iterable[Span], document: Document) -> None:
    tally.add((span for span in said if is_annotated(document, span.label)), gold_spans(document))


def trust_table(sources: Iterable[LabelSource]) -> list[tuple[Any, ...]]:
    header = "source", "type", "trusted entities", "precision", "recall", "its spans", "its gaps"
    return [header, *(row for source in sources for row in source.rows())]


def label_sources(
    as_given: Spool, settled: Spool, context_key: str | None, market_key: str | None
) -> dict[Labeller, LabelSource]:
    """The sources of the untrusted documents, if there are trusted ones to measure them by.

    Args:
        as_given: Only there does a source still have its own labels of the trusted texts.
        settled: The same documents, less those that were overruled.
    """
    trusted = {hash(pair_of(document, context_key)) for document in filter(is_trusted, as_given)}
    sources: dict[Labeller, LabelSource] = {}
    markets = defaultdict(set)
    for file, _, document in as_given.with_sources() if trusted else ():
        if is_trusted(document):
            continue
        if (labeller := Labeller.of(file, document)) not in sources:
            name = f"{short_name(as_given.readers[file].name)} ({labeller.name})"
            sources[labeller] = LabelSource(name, labeller.is_incomplete, _by(labeller, settled))
        source = sources[labeller]
        source.types |= types_in(document)
        markets[labeller].add(market_of(document, market_key))
        if hash(pair := pair_of(document, context_key)) in trusted and len(source.on_trusted_texts) < MOST_REFERENCES:
            source.on_trusted_texts[pair] = document
    for labeller, source in sources.items():
        # Another market's texts say little about how well it labels its own.
        alike = (d for d in as_given if is_trusted(d) and market_of(d, market_key) in markets[labeller])
        source.references = list(islice(alike, MOST_REFERENCES))
    return {labeller: source for labeller, source in sources.items() if source.documents.count}


def _by(labeller: Labeller, documents: Spool) -> Spool:
    return documents.filter(lambda file, document: not is_trusted(document) and Labeller.of(file, document) == labeller)
