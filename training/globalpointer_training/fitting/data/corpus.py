"""All that `train` learns from: its documents, read and settled, beside any model that it updates."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from modeling_globalpointer.text.settings import OVERLAPS, Settings

from ...analysis.statistics import covered_share, inspect, overlap_of
from ...core.document import Document, is_trusted
from ...core.model_folders import CONFIG
from ...core.outputs import Source
from ...runtime.model_files import is_trained, loading, read_config
from ..weak_labels.trust import SOURCE, LabelSource, note_sources, open_to_doubt
from . import schema
from .sources import apply_corrections
from .spool import Spool, held_out_spool, labelled_spool, with_entities

logger = logging.getLogger(__name__)


class Wishes(NamedTuple):
    """The options that say what the documents mean."""

    types_per_file: bool
    drop_types: bool
    relations: bool | None
    settings: dict[str, Any]


class Corpus:
    def __init__(
        self,
        start: Source,
        readers: Sequence[Any],
        eval_readers: Sequence[Any],
        raw_readers: Sequence[Any],
        wishes: Wishes,
        scratch: Path,
    ) -> None:
        self._wishes, self.scratch, per_file = wishes, scratch, wishes.types_per_file
        self.documents = documents = labelled_spool(readers, scratch / "train", per_file)
        _leave_out_unlabelled(documents)
        self.held_out = held_out_spool(eval_readers, scratch, per_file)
        self.raw = Spool(raw_readers, scratch / "raw")
        saved = read_config(start) if is_trained(start) else {}
        with loading(start, CONFIG):
            self.old = old = Settings.from_saved(saved) if saved else None
        if not (old and documents.count):  # A correction may well say that a text has no entity.
            with_entities(documents)
        self.context_key, self.market_key = ((saved | wishes.settings).get(name) for name in ("context", "market"))

        self.types = schema.choose_types(documents, old, wishes.drop_types)
        self._markets = schema.choose_markets(documents, self.market_key, old, self.types, per_file)
        if old and not wishes.drop_types:
            schema.limit_to_files(documents, old)
        for spool in filter(None, (documents, self.held_out)):
            schema.limit_to_markets(spool, self.market_key, self._markets)
        trust = set(map(is_trusted, documents))
        self._has_trusted, self.sources = True in trust, dict[Any, LabelSource]()
        sources = note_sources(documents, self.context_key, self.market_key) if len(trust) > 1 else {}
        self.overruled = apply_corrections(documents, self.raw, self.context_key)
        if sources:
            self.sources = open_to_doubt(documents, sources)
        self._complete_entities = Counter(entity["label"] for d in self.complete() for entity in d["entities"])
        known = self._complete_entities.keys() | (old.labels if old else ())
        has_gaps = self.raw.count or not self.sources or any(source.is_incomplete for source in self.sources.values())
        # A first model must learn these from the doubtful labels, to find them where those leave gaps.
        self.unchecked_types = tuple(label for label in self.types if has_gaps and label not in known)
        self._relations = schema.choose_relations(documents, old, wishes.relations, self.types)

    def settings(self, keeps_thresholds: bool) -> dict[str, Any]:
        """Those of the model that are decided before its tokens are."""
        markets = self._markets if keeps_thresholds else schema.without_thresholds(self._markets)
        decided = {"id2label": dict(enumerate(self.types)), "relation_types": self._relations, "markets": markets}
        return self._wishes.settings | decided

    def complete(self) -> Iterator[Document]:
        """The documents that are learned as they are: the trusted ones or, if there are none, all complete ones."""
        return (document for document in self.documents if not document.get("incomplete"))

    def incomplete(self) -> Iterator[Document]:
        return (document for document in self.documents if document.get("incomplete"))

    def unjudged(self) -> Iterator[Document]:
        """The doubtful documents that no trusted one can tell anything about, as their market has none."""
        lacking = {number for number, source in self.sources.items() if not source.judges}
        if lacking or not self._has_trusted:
            yield from (document for document in self.documents if document.get(SOURCE) in (lacking or {None}))

    def statistics(self, report: dict[str, Any]) -> dict[str, Any]:
        """The fields of `Statistics` that the labels decide. `report` is that of all the documents."""
        documents, telling = self.documents, report
        if 0 < documents.incomplete < documents.count:  # A list's marks never overlap, so only the others tell.
            telling = inspect(((place, d) for place, d in documents.with_places() if not d.get("incomplete")), [], None)
        partly_labelled = sum(map(self._is_partly_labelled, documents))
        self._note_what_is_not_learned(report, partly_labelled)
        covered = covered_share(filter(self._is_wholly_labelled, documents), self.market_key)
        if self._overlap_kept() == "cover" and covered is not None and covered < 0.5:
            logger.warning("These labels leave words over, but the overlap 'cover' labels all. Pass --overlap flat.")
        return {
            "is_update": self.old is not None,
            "highest_threshold": _highest_threshold(self.old) if self.old else 0.5,
            "new_entities": sum(
                n for label, n in report["per_type"].items() if self.old and label not in self.old.labels
            ),
            # Types that were labelled apart may overlap all the same.
            "overlap": overlap_of(telling) if 2 * partly_labelled <= documents.count else "all",
            "covered": covered,
            "entities": report["entities"],
            "complete": documents.count - documents.incomplete,
            "incomplete": documents.incomplete,
            "raw": self.raw.count,
            "complete_entities": self._complete_entities.total(),
            "unchecked_types": self.unchecked_types,
            "sources": len(self.sources),
        }

    def _overlap_kept(self) -> str:
        return self._wishes.settings.get("overlap", self.old.overlap if self.old else "all")

    def _is_wholly_labelled(self, document: Document) -> bool:
        return not (document.get("incomplete") or self._is_partly_labelled(document))

    def _is_partly_labelled(self, document: Document) -> bool:
        """Whether it was labelled for less than its market, or else the model, has."""
        annotated = document.get("annotated_labels")
        expected = schema.types_of_market(document, self.market_key, self._markets)
        return annotated is not None and not set(self.types if expected is None else expected).issubset(annotated)

    def _note_what_is_not_learned(self, report: dict[str, Any], partly_labelled: int) -> None:
        per_file = self.documents.types
        in_some = set.union(*per_file) - set.intersection(*per_file)
        if in_some and not (self.old or self._wishes.types_per_file or partly_labelled or self.documents.incomplete):
            logger.warning(
                f"some files have no entity of the types {sorted(in_some)!r:.200}, and will teach that there are none. "
                "If those types were not labelled there, pass --types-per-file."
            )
        if report["relations"] and not self._relations:
            logger.info(f"The data has {report['relations']:,} relations, which only --relations learns.")
        kept = self._overlap_kept()
        if (needed := overlap_of(report)) != "flat" and OVERLAPS.index(needed) < OVERLAPS.index(kept):
            logger.warning(
                f"These entities overlap more than {kept!r} allows. --overlap {needed} would let all be found."
            )


def _leave_out_unlabelled(documents: Spool) -> None:
    """Such are the texts that an LLM gave no answer for. A few of them should not bring a first model about."""
    if count := documents.incomplete and documents.count:
        documents.revise(lambda _, d: None if d.get("incomplete") and d.get("annotated_labels") == [] else d)
        if left_out := count - documents.count:
            logger.info(f"{left_out:,} documents were labelled for no type, and are left out.")


def _highest_threshold(settings: Settings) -> float:
    """A type that a market lacks has 1, which does not count."""
    per_market = (settings.thresholds(), *settings.market_thresholds().values())
    return max((value for thresholds in per_market for value in thresholds.values() if value < 1), default=0.5)
