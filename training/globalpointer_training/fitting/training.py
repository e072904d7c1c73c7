"""From data to a finished model in one call: read, decide, then run."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from modeling_globalpointer.options import SHARE, option
from modeling_globalpointer.settings import ModelSettings

from ..analysis.recipe_report import summarise_recipe
from ..analysis.statistics import inspect, overlap_of
from ..core.document import Document, gold_relations
from ..core.errors import InputError
from ..core.outputs import Source
from ..core.signatures import with_options
from ..formats.documents import DocumentReader
from ..formats.options import ReadingOptions, claim_revision
from ..formats.texts import TextReader
from ..runtime.loading import load_predictor
from ..runtime.model_files import is_trained, read_config
from ..runtime.options import RunOptions
from .options import DEFAULT_ENCODER, ENCODER, TrainingOptions
from .recipe import Recipe, Statistics, choose_recipe
from .self_training import self_taught
from .sources import each_source, held_out_readers, keys_about_texts
from .spool import Spool
from .teaching import taught
from .workspace import workspace

logger = logging.getLogger(__name__)


@with_options
def train(
    data: Any,
    output: Source | None = None,
    *,
    encoder: str | None = ENCODER,
    unlabelled: Any = option(None, "raw texts to learn from too; may be repeated", metavar="TEXTS", action="append"),
    relations: bool = option(False, "also learn the relations between the entities"),
    threshold: float | None = option(None, "the score to exceed (default: lower with few labels)", range=SHARE),
    dry_run: bool = option(False, "give the recipe with the reason for each choice, and train nothing"),
    training: TrainingOptions,
    settings: ModelSettings,
    reading: ReadingOptions,
) -> Any:
    """Check the data, train, and save the model with its card. A killed run resumes when it is repeated.

    Args:
        data: Any source that `read_documents` takes, or a list of paths. It need not fit in memory.
        output: The model's folder.

    Returns:
        The scores on `eval_data`, if it was given. With `dry_run`, the recipe, whose `as_dict()` has every choice.
    """
    if output is None and not dry_run:
        raise InputError("Give the model's folder with --output, or pass --dry-run.")
    encoder, reading = claim_revision(encoder, reading)
    start, named = encoder or DEFAULT_ENCODER, {"encoder": encoder and str(encoder), "threshold": threshold}
    given = {name: value for name, value in named.items() if value is not None} | training.given() | settings.given()
    not_types = keys_about_texts(encoder, given)
    readers = [DocumentReader(source, reading, not_types=not_types) for source in each_source(data)]
    eval_readers = held_out_readers(training, reading, not_types)
    raw_readers = [TextReader(source, reading) for source in each_source(unlabelled, True)]

    with workspace(None if dry_run else output, training.overwrite, [*readers, *eval_readers, *raw_readers]) as scratch:
        documents = Spool(readers, scratch / "train", training.types_per_file)
        held_out = Spool(eval_readers, scratch / "eval", training.types_per_file) if eval_readers else None
        raw = Spool(raw_readers, scratch / "raw", needs_entities=False)
        from .run import Run  # These two take seconds to import, which a mistake in the data should not wait for.
        from .survey import Survey

        kept = _types_to_keep(start, documents)
        types = {"id2label": dict(enumerate(sorted(kept.union(*documents.types))))}
        types |= {"relation_types": _relation_types(documents) if relations else None}
        survey = Survey(start, settings.given() | types, training.lowercase)
        report = survey.check(documents.with_places(), documents, held_out)
        _warn_of_missing_types(documents)
        if report["relations"] and not relations:
            logger.info(f"The data has {report['relations']:,} relations, which only --relations learns.")
        labels = _label_statistics(documents, raw, report)
        statistics = Statistics(
            encoder=str(start), is_update=is_trained(start), **survey.statistics(training.precision), **labels
        )
        recipe = choose_recipe(statistics, given)
        if output is None or dry_run:
            return recipe
        logger.info(summarise_recipe(recipe))

        run = Run(start, survey.tokenizer, held_out, Path(output), scratch, training)
        labelled = _with_kept_types(documents, kept, recipe)
        lessons = labelled()
        if raw.count or documents.incomplete:
            lessons = self_taught(run, recipe, labelled, raw, statistics.listed_types)
            report["labelled_by"]["model"] = report["labelled_by"].get("model", 0) + raw.count
        fitted = run.fit(recipe, lessons, {"data": documents.digest, "raw texts": raw.digest})
        run.save(fitted, report)
    return fitted.scores


def _label_statistics(documents: Spool, raw: Spool, report: dict[str, Any]) -> dict[str, Any]:
    complete = report
    if 0 < documents.incomplete < documents.count:  # A list's marks never overlap, so only the others tell.
        complete = inspect(
            ((place, d) for place, d in documents.with_places() if not d.get("incomplete")), [], None, None
        )
    known = Counter(complete["per_type"] if documents.incomplete < documents.count else ())
    return {
        # Types that were labelled apart may overlap all the same.
        "overlap": overlap_of(complete) if 2 * documents.partly_labelled <= documents.count else "all",
        "entities": report["entities"],
        "complete": documents.count - documents.incomplete,
        "incomplete": documents.incomplete,
        "raw": raw.count,
        "complete_entities": known.total(),
        "listed_types": tuple(sorted(report["per_type"].keys() - known.keys())),
    }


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


def _with_kept_types(documents: Spool, kept: set[str], recipe: Recipe) -> Callable[[], Iterable[Document]]:
    """With no loss of its own, a type is soon forgotten as the encoder moves. So the model labels it for itself."""
    if not (kept and documents.is_partly_labelled):
        return lambda: documents
    logger.info(f"Keeping {len(kept):,} types that the data lacks, by the model's own answers: {sorted(kept)!r:.200}.")
    teacher = load_predictor(recipe.encoder, RunOptions(types=kept, precision=recipe.precision))
    return lambda: taught(teacher, documents)


def _warn_of_missing_types(documents: Spool) -> None:
    partial = set.union(*documents.types) - set.intersection(*documents.types)
    if partial and not documents.is_partly_labelled:
        logger.warning(
            f"some files have no entity of the types {sorted(partial)!r:.200}, and will teach that there are none. "
            "If those types were not labelled there, pass --types-per-file."
        )
