"""All that a training learns from, and the one chain of steps that makes it from the user's sources."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from modeling_globalpointer.text.settings import OVERLAPS, ModelSettings, Settings

from ...analysis.statistics import covered_share, inspect, overlap_of
from ...core.document import Document, is_trusted
from ...core.errors import InputError
from ...core.model_folders import CONFIG
from ...formats.documents import DocumentReader
from ...formats.options import ReadingOptions, claim_revision
from ...formats.texts import TextReader
from ...runtime.model_files import is_trained, loading, read_config
from ...runtime.processes import refuse_shared_stdin
from ..options import LearningOptions, TrainingOptions
from ..update.old_model import load_old_model, types_of_files
from ..update.update import Update
from ..weak_labels.trust import Labeller, LabelSource, label_sources
from .conflicts import Conflicts
from .kept import has_first_labels, read_kept
from .schema import Schema, choose_markets, choose_relations, choose_types, without_thresholds
from .sources import Start, each_source, held_out_readers, keys_about_texts, starting_point
from .spool import Spool, held_out_spool, labelled_spool, with_entities

logger = logging.getLogger(__name__)


def read_corpus(
    data: Any,
    scratch: Path,
    learning: LearningOptions,
    training: TrainingOptions,
    settings: ModelSettings,
    reading: ReadingOptions,
) -> "Corpus":
    # 1. Read each source once.
    encoder, reading = claim_revision(learning.encoder, reading)
    start, per_file = starting_point(encoder, learning.tokenizer, scratch), training.types_per_file
    given = {**start.settings, **settings.given()}
    keys = context_key, market_key = keys_about_texts(encoder and start.source, given)
    readers = [DocumentReader(source, reading, not_types=keys) for source in each_source(data)]
    eval_readers = held_out_readers(training, reading, keys, data)
    raw_readers = [TextReader(source, reading) for source in each_source(learning.unlabelled, True)]
    refuse_shared_stdin(*(reader.source for reader in (*readers, *eval_readers, *raw_readers)))
    documents = _without_unanswered(labelled_spool(readers, scratch / "train"))
    held_out = held_out_spool(eval_readers, scratch, per_file)
    raw = Spool.read(raw_readers, scratch / "raw")
    old = _old_settings(start)
    if not (old and documents.count):  # A correction may well say that a text has no entity.
        with_entities(documents)

    # 2. Decide what the model is to know, and open any old one.
    types = choose_types(documents, old, learning.drop_types)
    markets = choose_markets(documents, market_key, old, types, per_file)
    schema = Schema(types, choose_relations(documents, old, learning.relations, types), markets, *keys)
    old_model = old and load_old_model(start.source, old, schema, training.precision)
    kept = read_kept(start.name, old, schema, scratch / "kept")

    # 3. Say which types each document was labelled for.
    labelled = dict(enumerate(documents.types)) if per_file else {}
    if old_model and not learning.drop_types:
        has_replay = bool(has_first_labels(kept) or raw.count)
        labelled |= types_of_files(documents, old_model, types, per_file, has_replay)
    documents = documents.map(schema.limit_to(labelled))
    held_out = held_out and held_out.map(schema.limit_to({}))

    # 4. Leave each text to its most trusted labelling, among the new ones and those that the old model keeps.
    conflicts = Conflicts(documents, kept, types, context_key)
    settled, kept = documents.map(conflicts.settle_new), kept.map(conflicts.settle_kept)
    raw = raw.filter(conflicts.has_no_labels)
    if conflicts.overruled:
        logger.info(f"{conflicts.overruled:,} documents were overruled by a complete or a later labelling of the text.")
    if not (old or any(document["entities"] for document in settled)):
        raise InputError(
            f"Every entity of {documents.name} is overruled by a later label, so there is nothing to learn."
        )

    # 5. Find the sources of doubtful labels, and what an update corrects.
    sources = label_sources(documents, settled, context_key, market_key)
    update = None
    if old_model:
        # Raw texts stand in for labels that were not kept. Otherwise a first model labels them.
        no_texts = Spool.of((), scratch / "none")
        stand_ins, raw = (no_texts, raw) if has_first_labels(kept) else (raw, no_texts)
        update = Update(old_model, settled, kept, stand_ins, conflicts.overruled)
    return Corpus(start, given, schema, settled, raw, held_out, sources, update, per_file)


def _old_settings(start: Start) -> Settings | None:
    with loading(start.source, CONFIG):
        return Settings.from_saved(read_config(start.source)) if is_trained(start.source) else None


def _without_unanswered(documents: Spool) -> Spool:
    """Such are the texts that an LLM gave no answer for. A few of them should not bring a first model about."""
    answered = documents.filter(lambda _, d: not d.get("incomplete") or d.get("annotated_labels") != [])
    if left_out := documents.count - answered.count:
        logger.info(f"{left_out:,} documents were labelled for no type, and are left out.")
    return answered


@dataclass(frozen=True)
class Corpus:
    start: Start
    given: dict[str, Any]  # The model's settings that the user named.
    schema: Schema
    documents: Spool  # The labelled ones. Each is either `complete` or `doubtful`.
    raw: Spool
    held_out: Spool | None
    sources: dict[Labeller, LabelSource]
    update: Update | None
    types_per_file: bool

    @cached_property
    def complete(self) -> Spool:
        """They are learned as they are: the trusted documents or, if there are none, all that claim to be complete."""
        return self.documents.filter(lambda _, document: not self._is_doubtful(document))

    @cached_property
    def doubtful(self) -> Spool:
        """A first model fills them in."""
        return self.documents.filter(lambda _, document: self._is_doubtful(document))

    def _is_doubtful(self, document: Document) -> bool:
        return not is_trusted(document) if self.sources else bool(document.get("incomplete"))

    def unverified(self) -> Iterator[Document]:
        """The untrusted documents that no trusted one can tell anything about, as their market has none."""
        if not any(map(is_trusted, self.documents)):
            yield from self.documents
        for source in self.sources.values():
            yield from () if source.references else source.documents

    @cached_property
    def _complete_entities(self) -> Counter[str]:
        return Counter(entity["label"] for document in self.complete for entity in document["entities"])

    @cached_property
    def unchecked_types(self) -> tuple[str, ...]:
        """A first model must learn these from the doubtful labels, to find them where those leave gaps."""
        known = self._complete_entities.keys() | (self.update.old.settings.labels if self.update else ())
        has_gaps = self.raw.count or not self.sources or any(labeller.is_incomplete for labeller in self.sources)
        return tuple(label for label in self.schema.types if has_gaps and label not in known)

    def settings(self, keeps_thresholds: bool) -> dict[str, Any]:
        """Those of the model that are decided before its tokens are."""
        schema = self.schema
        markets = schema.markets if keeps_thresholds else without_thresholds(schema.markets)
        decided = {"id2label": dict(enumerate(schema.types)), "relation_types": schema.relations, "markets": markets}
        return self.given | decided

    def statistics(self, report: dict[str, Any]) -> dict[str, Any]:
        """The fields of `Statistics` that the labels decide. `report` is that of all the documents."""
        schema, complete, doubtful = self.schema, self.complete, self.doubtful
        # A list's marks never overlap, so only the others tell.
        telling = inspect(complete.with_places(), [], None) if complete.count and doubtful.count else report
        partly_labelled = sum(map(schema.is_partly_labelled, self.documents))
        covered = covered_share((d for d in complete if not schema.is_partly_labelled(d)), schema.market_key)
        self._warn_of_what_is_not_learned(report, partly_labelled, covered)
        return (self.update.statistics(report) if self.update else {}) | {
            # Types that were labelled apart may overlap all the same.
            "overlap": overlap_of(telling) if 2 * partly_labelled <= self.documents.count else "all",
            "covered": covered,
            "entities": report["entities"],
            "complete": complete.count,
            "doubtful": doubtful.count,
            "raw": self.raw.count,
            "complete_entities": self._complete_entities.total(),
            "unchecked_types": self.unchecked_types,
            "sources": len(self.sources),
        }

    def _warn_of_what_is_not_learned(self, report: dict[str, Any], partly_labelled: int, covered: float | None) -> None:
        in_some = set.union(*self.documents.types) - set.intersection(*self.documents.types)
        if in_some and not (self.update or self.types_per_file or partly_labelled or self.doubtful.count):
            logger.warning(
                f"some files have no entity of the types {sorted(in_some)!r:.200}, and will teach that there are none. "
                "If those types were not labelled there, pass --types-per-file."
            )
        if report["relations"] and not self.schema.relations:
            logger.info(f"The data has {report['relations']:,} relations, which only --relations learns.")
        overlap = self.given.get("overlap", self.update.old.settings.overlap if self.update else "all")
        if (needed := overlap_of(report)) != "flat" and OVERLAPS.index(needed) < OVERLAPS.index(overlap):
            logger.warning(
                f"These entities overlap more than {overlap!r} allows. --overlap {needed} would let all be found."
            )
        if overlap == "cover" and covered is not None and covered < 0.5:
            logger.warning("These labels leave words over, but the overlap 'cover' labels all. Pass --overlap flat.")
