"""An update: what its new labels correct, the old documents that it replays beside them, and what it changed."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.text.spans import Span

from ...analysis.gate import Gate
from ...core.document import Document, gold_spans, is_annotated, is_trusted
from ...core.kept_labels import CORRECTIONS, FIRST_LABELS, UPDATES
from ...formats.values import NOT_FOUND
from ...runtime.comparison import side_by_side
from ...runtime.sharding import find_entities
from ..data.kept import MOST_KEPT, has_first_labels, identity, of_file, sample
from ..data.spool import Spool
from ..recipe import Recipe
from ..weak_labels.pseudo_labels import soft_labelled, unlabelled
from .old_model import evenly

logger = logging.getLogger(__name__)

CORRECTION_COPIES = 3  # An earlier correction is replayed this many times as often as another kept document.
AGREEING_TEXTS = 2  # That give a word a new type everywhere.

Word = tuple[str, str, str]  # An entity's text in lower case, with its document's context and market.


class Update:
    """
    Args:
        documents: The new ones.
        kept: Those beside the old model that no new one overrules.
        stand_ins: Raw texts, on which the model is held to its own answers.
    """

    def __init__(self, old: Predictor, documents: Spool, kept: Spool, stand_ins: Spool, overruled: int) -> None:
        self.old, self._documents, self._overruled = old, documents, overruled
        self._stand_ins = stand_ins.map(lambda _, document: unlabelled(document))
        self._differing, self._corrections = 0, set[int]()
        relabelled, types_of = defaultdict[Word, set[str]](set), defaultdict[Word, set[str]](set)
        for document, answer in find_entities(old, documents):
            if not _agrees(document, answer.spans):
                self._differing += 1
                if is_trusted(document):
                    self._corrections.add(self._identity(document))
                    for span in _only_relabelled(document, answer.spans):
                        relabelled[self._word(document, span)].add(document["text"])
        agreed = {word for word, texts in relabelled.items() if len(texts) >= AGREEING_TEXTS}
        for document in documents if agreed else ():
            for span in gold_spans(document):
                if (word := self._word(document, span)) in agreed:
                    types_of[word].add(span.label)
        self.kept = self._with_new_types(
            kept, {word: types.pop() for word, types in types_of.items() if len(types) == 1}
        )
        self._missing_values = [each for r in documents.readers for each in r.context.examples.get(NOT_FOUND, ())]
        self._announce()

    def _identity(self, document: Document) -> int:
        return identity(document, self.old.context_key, self.old.market_key)

    def _word(self, document: Document, span: Span) -> Word:
        pair = self.old.pair(document)
        return document["text"][span.start : span.end].casefold(), pair.context, pair.market

    def _with_new_types(self, kept: Spool, new_types: dict[Word, str]) -> Spool:
        """Replayed as they are, the old labels of a word would keep its correction from spreading.

        A word that already has its new type in a kept document has two meanings, and is left alone.
        """
        counts = Counter[tuple[Word, str]]()
        for document in kept if new_types else ():
            words = ((self._word(document, span), span.label) for span in gold_spans(document))
            counts.update(each for each in words if each[0] in new_types)
        new_types = {word: label for word, label in new_types.items() if not counts[word, label]}
        for (word, label), count in counts.items():
            if word in new_types:
                logger.warning(
                    f"The corrections change {word[0]!r} from {label} to {new_types[word]}, so {count:,} kept labels "
                    f"of it change too. If it can be both, add a text in which it is {label}."
                )

        def relabelled(_: int, document: Document) -> Document:
            entities = []
            for entity in document["entities"]:
                label = new_types.get(self._word(document, Span(entity["start"], entity["end"], entity["label"])))
                entities.append(entity | {"label": label} if label and is_annotated(document, label) else entity)
            return document | {"entities": entities}

        return kept.map(relabelled) if new_types else kept

    def _announce(self) -> None:
        if has_first_labels(self.kept):
            logger.info(f"The update replays the {self.kept.count:,} documents that are kept beside the old model.")
        else:
            texts = f"{self._stand_ins.count:,} raw texts" if self._stand_ins.count else "any --unlabelled texts"
            logger.warning(
                "The labels of the old model's first training are not kept beside it, so they cannot be replayed. The "
                f"update stays near the old weights, and holds the model to its own answers on {texts}."
            )
        logger.info(f"{self._differing:,} of {self._documents.count:,} new texts differ from the old model's answers.")
        for each in self._missing_values:
            logger.warning(
                f"{each['place']}: {each['value']!r:.80} is not in the text, so {each['label']} is not learned there."
            )

    def statistics(self, report: dict[str, Any]) -> dict[str, Any]:
        """The fields of `Statistics` that concern an update. `report` is that of the new documents."""
        old_types = self.old.settings.labels
        return {
            "is_update": True,
            "new_entities": sum(count for label, count in report["per_type"].items() if label not in old_types),
            "has_old_labels": has_first_labels(self.kept),
            "replayable": self.kept.count + self._stand_ins.count,
        }

    def digests(self) -> dict[str, str]:
        return {"kept labels": self.kept.digest, "raw texts": self._stand_ins.digest}

    def with_old_answers(self, documents: Iterable[Document]) -> Iterator[Document]:
        """With no loss of its own, a type or relation is forgotten as the encoder moves. So the old model labels it."""
        return soft_labelled(self.old, documents, keeps_scores=True)

    def replay(self, recipe: Recipe) -> list[Document]:
        """What all the epochs read of the old documents. Earlier corrections make up at most half."""
        size, market_key = min(MOST_KEPT, math.ceil(recipe.replayed * recipe.epochs)), self.old.market_key
        most_corrections = math.ceil(size / 2 / CORRECTION_COPIES)
        corrections = list(sample([of_file(self.kept, CORRECTIONS)], most_corrections, market_key, recipe.seed))
        others = [of_file(self.kept, FIRST_LABELS, UPDATES), self._stand_ins]
        rest = sample(others, max(0, size - CORRECTION_COPIES * len(corrections)), market_key, recipe.seed)
        return list(self.with_old_answers([*corrections * CORRECTION_COPIES, *rest]))

    def labels(self, learned: list[Spool]) -> dict[str, list[Spool]]:
        """The parts of each file that is kept beside the new model, which has `learned` these new documents."""
        corrections = [each.filter(lambda _, d: self._identity(d) in self._corrections) for each in learned]
        return {
            CORRECTIONS: [of_file(self.kept, CORRECTIONS), *corrections],
            FIRST_LABELS: [of_file(self.kept, FIRST_LABELS)],
            UPDATES: [of_file(self.kept, UPDATES), *learned],
        }

    def report(self, new: Predictor, held_out: Spool | None) -> dict[str, Any]:
        """What the new model has learned and kept, and on held-out data the old F1 beside the new."""
        old, unlearned = self.old, {each["place"] for each in self._missing_values}
        faulty = {self._identity(document) for place, document in self._documents.with_places() if place in unlearned}
        checked, earlier = evenly(self._documents), evenly(of_file(self.kept, CORRECTIONS))
        whole = [document for document in checked if self._identity(document) not in faulty]
        changes = {
            "new_types": [label for label in new.settings.labels if label not in old.settings.labels],
            "dropped_types": [label for label in old.settings.labels if label not in new.settings.labels],
            "documents": self._documents.count,
            "differing": self._differing,
            "overruled": self._overruled,
            "values_not_found": self._missing_values,
            "texts": len(checked),
            "as_labelled": _count_agreeing(new, whole),
            "as_labelled_before": _count_agreeing(old, whole),
            "earlier_corrections": len(earlier),
            "earlier_corrections_held": _count_agreeing(new, earlier),
        }
        if held_out is None:
            return changes
        gate = Gate(new.market_key, new.settings.markets or ())
        for _, (ours, theirs) in side_by_side([new, old], held_out.with_places(), held_out.name):
            gate.add(ours, theirs)
        return changes | {"against": gate.report()}


def _agrees(document: Document, found: Iterable[Span]) -> bool:
    gold, ruled_on = set(gold_spans(document)), {span for span in found if is_annotated(document, span.label)}
    return gold <= ruled_on if document.get("incomplete") else gold == ruled_on


def _count_agreeing(model: Predictor, documents: list[Document]) -> int:
    return sum(_agrees(document, answer.spans) for document, answer in find_entities(model, documents))


def _only_relabelled(document: Document, found: Iterable[Span]) -> set[Span]:
    """The entities that got another type, if the model had all the edges right and so knows texts of this kind."""
    gold, ruled_on = set(gold_spans(document)), {span for span in found if is_annotated(document, span.label)}
    return gold - ruled_on if sorted(span[:2] for span in gold) == sorted(span[:2] for span in ruled_on) else set()
