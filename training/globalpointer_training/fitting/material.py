"""All that `train` learns from: its documents, read and settled, beside any model that it updates."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from modeling_globalpointer.selection import OVERLAPS
from modeling_globalpointer.settings import Settings

from ..analysis.statistics import covered_share, inspect, overlap_of
from ..core.document import Document
from ..core.model_folders import CONFIG
from ..core.outputs import Source
from ..runtime.model_files import is_trained, loading, read_config
from . import scope
from .sources import apply_corrections
from .spool import Spool, labelled_spool, with_entities

logger = logging.getLogger(__name__)


class Wishes(NamedTuple):
    """The options that say what the documents mean."""

    types_per_file: bool
    drop_types: bool
    relations: bool | None
    settings: dict[str, Any]


class Material:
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
        self.held_out = (
            with_entities(labelled_spool(eval_readers, scratch / "eval", per_file)) if eval_readers else None
        )
        self.raw = Spool(raw_readers, scratch / "raw")
        saved = read_config(start) if is_trained(start) else {}
        with loading(start, CONFIG):
            self.old = old = Settings.from_saved(saved) if saved else None
        if not (old and documents.count):  # A correction may well say that a text has no entity.
            with_entities(documents)
        self.context_key, self.market_key = ((saved | wishes.settings).get(name) for name in ("context", "market"))

        self._types = scope.choose_types(documents, old, wishes.drop_types)
        self._markets = scope.choose_markets(documents, self.market_key, old, self._types, per_file)
        if old and not wishes.drop_types:
            scope.limit_to_files(documents, old)
        for spool in filter(None, (documents, self.held_out)):
            scope.limit_to_markets(spool, self.market_key, self._markets)
        self.overruled = apply_corrections(documents, self.raw, self.context_key)
        self._relations = scope.choose_relations(documents, old, wishes.relations, self._types)

    def settings(self, keeps_thresholds: bool) -> dict[str, Any]:
        """Those of the model that are decided before its tokens are."""
        markets = self._markets if keeps_thresholds else scope.without_thresholds(self._markets)
        decided = {"id2label": dict(enumerate(self._types)), "relation_types": self._relations, "markets": markets}
        return self._wishes.settings | decided

    def listed_types(self) -> tuple[str, ...]:
        """Those that only incomplete documents can teach."""
        known = self._complete_entities().keys() | (self.old.labels if self.old else ())
        return tuple(label for label in self._types if label not in known)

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
            "complete_entities": self._complete_entities().total(),
            "listed_types": self.listed_types(),
        }

    def _overlap_kept(self) -> str:
        return self._wishes.settings.get("overlap", self.old.overlap if self.old else "all")

    def _complete_entities(self) -> Counter[str]:
        return Counter(entity["label"] for d in self.documents if not d.get("incomplete") for entity in d["entities"])

    def _is_wholly_labelled(self, document: Document) -> bool:
        return not (document.get("incomplete") or self._is_partly_labelled(document))

    def _is_partly_labelled(self, document: Document) -> bool:
        """Whether it was labelled for less than its market, or than its only file, has."""
        annotated = document.get("annotated_labels")
        expected = scope.types_of_market(document, self.market_key, self._markets)
        if expected is None and self._wishes.types_per_file:
            expected = self._types
        return annotated is not None and (expected is None or not set(expected).issubset(annotated))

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
