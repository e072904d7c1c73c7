"""From data to a finished model in one call."""

import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from modeling_globalpointer.selection import OVERLAPS

from ..analysis.statistics import overlap_of
from ..core.document import Document, gold_relations
from ..core.errors import InputError
from ..core.model_folders import check_output_folder, scratch_folder
from ..core.outputs import Source
from ..formats.documents import DocumentReader
from ..formats.texts import TextReader
from ..runtime.loading import load_predictor
from ..runtime.model_files import is_trained, read_config
from ..runtime.options import RunOptions
from ..runtime.pretrained import quietly
from ..runtime.processes import processes, refuse_shared_stdin
from .checking import each_source, held_out_readers, inspect
from .few_labels import threshold_for, token_loss_for
from .options import TrainOptions
from .self_training import self_train
from .spool import Spool
from .teaching import taught
from .training_run import TrainingRun

logger = logging.getLogger(__name__)


@quietly()
def train(data: Any, output: Source, **keywords: Any) -> dict[str, Any] | None:
    """Check the data, train, and save the model with its card. A killed run resumes when it is repeated.

    Args:
        data: Any source that `read_documents` takes, or a list of paths. It need not fit in memory.
        output: The model's folder.

    Returns:
        The scores on `eval_data`, if it was given. Without it, the last epoch is kept.
    """
    options = TrainOptions.parse(keywords)
    options.pin_encoder()
    readers, eval_readers = [DocumentReader(source, options) for source in each_source(data)], held_out_readers(options)
    raw = [TextReader(source, options) for source in each_source(options.unlabelled, True)]
    sources = [reader.source for reader in (*readers, *eval_readers, *raw)]
    check_output_folder(Path(output), options.overwrite, *sources)
    refuse_shared_stdin(*sources)

    with scratch_folder(Path(output), f"scratch-{processes().process_index}") as scratch:
        documents = Spool(readers, scratch / "train", options.types_per_file)
        held_out = Spool(eval_readers, scratch / "eval", options.types_per_file) if eval_readers else None
        kept = _types_to_keep(options.encoder, documents)
        settings = options.model_settings() | {"id2label": dict(enumerate(sorted(kept.union(*documents.types))))}
        settings["relation_types"] = _relation_types(documents) if options.relations else None
        run = TrainingRun(options, output, scratch, options.encoder, settings, held_out)
        report = run.check(documents.with_places(), documents)
        _warn_of_missing_types(documents)
        if report["relations"] and not options.relations:
            logger.info(f"The data has {report['relations']:,} relations, which only --relations learns.")
        if "overlap" not in run.settings:
            run.settings["overlap"] = _choose_overlap(report, documents, options.encoder)
        run.settings["token_loss"] = token_loss_for(report["entities"], options)
        labelled = _with_kept_types(documents, kept, options)
        if raw or documents.incomplete:
            texts = Spool(raw, scratch / "raw", needs_entities=False)
            fitted = self_train(run, labelled, documents, texts)
            report["labelled_by"]["model"] = report["labelled_by"].get("model", 0) + texts.count
        else:
            if not is_trained(options.encoder) and options.epochs is None:  # Fewer epochs learn less by heart.
                run.settings["threshold"] = threshold_for(report["entities"], run.settings["overlap"])
            fitted = run.fit(labelled(), options, {"data": documents.digest})
    run.save(fitted, report)
    return fitted.scores


def _relation_types(documents: Spool) -> dict[str, list[list[str]]]:
    """For each label, the pairs of types that it joins in the data."""
    allowed: dict[str, list[list[str]]] = {}
    seen = {
        (label, head.label, tail.label)
        for place, document in documents.with_places()
        for head, tail, label in gold_relations(place, document) or ()
    }
    for label, *types in sorted(seen):
        allowed.setdefault(label, []).append(types)
    if not allowed:
        raise InputError(f"{documents.name} holds no relations, so --relations has nothing to learn.")
    return allowed


def _types_to_keep(encoder: str, documents: Spool) -> set[str]:
    """A trained model's types that the data has no entity of. Complete data keeps just those it has columns for."""
    old = set(read_config(encoder).get("id2label", {}).values()) if is_trained(encoder) else set()
    return (old if documents.is_partly_labelled else old & documents.named_types).difference(*documents.types)


def _with_kept_types(documents: Spool, kept: set[str], options: TrainOptions) -> Callable[[], Iterable[Document]]:
    """With no loss of its own, a type is soon forgotten as the encoder moves. So the model labels it for itself."""
    if not (kept and documents.is_partly_labelled):
        return lambda: documents
    logger.info(f"Keeping {len(kept):,} types that the data lacks, by the model's own answers: {sorted(kept)!r:.200}.")
    teacher = load_predictor(options.encoder, RunOptions.parse({"types": kept, "precision": options.precision}))
    return lambda: taught(teacher, documents)


def _warn_of_missing_types(documents: Spool) -> None:
    partial = set.union(*documents.types) - set.intersection(*documents.types)
    if partial and not documents.is_partly_labelled:
        logger.warning(
            f"some files have no entity of the types {sorted(partial)!r:.200}, and will teach that there are none. "
            "If those types were not labelled there, pass --types-per-file."
        )


def _choose_overlap(report: dict[str, Any], documents: Spool, encoder: str) -> str:
    """Types that were labelled apart may overlap all the same, and a trained model's overlap never gets stricter."""
    if 0 < documents.incomplete < documents.count:  # A list's marks never overlap, so only the others tell.
        report = inspect(((place, d) for place, d in documents.with_places() if not d.get("incomplete")), [], None)
    seen = overlap_of(report) if 2 * documents.partly_labelled <= documents.count else "all"
    overlap = min(seen, read_config(encoder).get("overlap", seen), key=OVERLAPS.index)
    logger.info(f"The model's overlap is {overlap!r}, to suit the data. --overlap sets another.")
    return overlap
