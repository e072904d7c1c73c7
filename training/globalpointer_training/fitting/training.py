"""From data to a finished model in one call: read, decide, then run."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from modeling_globalpointer.options import SHARE, option
from modeling_globalpointer.predictor import Predictor
from modeling_globalpointer.settings import ModelSettings

from ..analysis.recipe_report import summarise_recipe
from ..core.document import Document
from ..core.errors import InputError
from ..core.outputs import Source
from ..core.signatures import with_options
from ..formats.documents import DocumentReader
from ..formats.options import ReadingOptions, claim_revision
from ..formats.texts import TextReader
from ..runtime.loading import load_predictor
from ..runtime.options import RunOptions
from .calibration import NOT_CARRIED
from .checklist import write_checklist
from .history import extended_history
from .material import Material, Wishes
from .options import DEFAULT_ENCODER, ENCODER, TrainingOptions
from .recipe import AVERAGING, Recipe, Statistics, choose_recipe
from .rehearsal import rehearsed_windows
from .self_training import self_taught
from .sources import each_source, held_out_readers, keys_about_texts
from .teaching import taught
from .trust import trust_table
from .updating import describe_changes
from .usual_tokens import UsualTokens
from .workspace import workspace

logger = logging.getLogger(__name__)


@with_options
def train(
    data: Any,
    output: Source | None = None,
    *,
    encoder: str | None = ENCODER,
    unlabelled: Any = option(None, "raw texts to learn from too; may be repeated", metavar="TEXTS", action="append"),
    relations: bool | None = option(None, "also learn relations between entities (default: if the old model has any)"),
    drop_types: bool = option(False, "in an update, lose the types that the data lacks"),
    averaging: float | None = option(
        None, f"how firmly an update holds to the old weights (default: {AVERAGING})", range=(0, 0.999)
    ),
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
        The scores on `eval_data`, if it was given. An update adds what it changed, under `update`. With `dry_run`, the
        recipe, whose `as_dict()` has every choice.
    """
    if output is None and not dry_run:
        raise InputError("Give the model's folder with --output, or pass --dry-run.")
    encoder, reading = claim_revision(encoder, reading)
    start = encoder or DEFAULT_ENCODER
    named = {"encoder": encoder and str(encoder), "threshold": threshold, "averaging": averaging}
    given = {name: value for name, value in named.items() if value is not None} | training.given() | settings.given()
    not_types = keys_about_texts(encoder, given)
    readers = [DocumentReader(source, reading, not_types=not_types) for source in each_source(data)]
    eval_readers = held_out_readers(training, reading, not_types)
    raw_readers = [TextReader(source, reading) for source in each_source(unlabelled, True)]

    with workspace(None if dry_run else output, training.overwrite, [*readers, *eval_readers, *raw_readers]) as scratch:
        wishes = Wishes(training.types_per_file, drop_types, relations, settings.given())
        material = Material(start, readers, eval_readers, raw_readers, wishes, scratch)
        from .survey import Survey  # It takes seconds to import, which a mistake in the data should not wait for.

        survey = Survey(start, material.settings(keeps_thresholds=threshold is None), training.lowercase)
        report = survey.check(material.documents.with_places(), material.documents, material.held_out)
        tokens = UsualTokens(material.documents, survey.tokenizer, survey.config)
        measured = survey.statistics(training.precision) | material.statistics(report)
        recipe = choose_recipe(Statistics(encoder=str(start), familiar=tokens.familiar_share(), **measured), given)
        if output is None or dry_run:
            return recipe
        logger.info(summarise_recipe(recipe))
        return _follow(recipe, material, survey.tokenizer, tokens, report, Path(output), training)


def _follow(
    recipe: Recipe,
    material: Material,
    tokenizer: Any,
    tokens: UsualTokens,
    report: dict[str, Any],
    output: Path,
    training: TrainingOptions,
) -> dict[str, Any] | None:
    from .run import Run

    documents, raw, old = material.documents, material.raw, _old_model(recipe, material)
    rehearsed = rehearsed_windows(old, tokenizer, documents, tokens, recipe.seed) if old else []
    run = Run(recipe.encoder, tokenizer, material.held_out, output, material.scratch, training, rehearsed)

    def complete() -> Iterable[Document]:
        # With no loss of its own, a type or relation is forgotten as the encoder moves. So the old model labels it.
        return taught(old, material.complete(), own_sharpness=recipe.sharpness) if old else material.complete()

    is_filled_in = raw.count or documents.incomplete
    lessons = self_taught(run, recipe, material, complete, old) if is_filled_in else complete()
    if raw.count:
        report["labelled_by"]["model"] = report["labelled_by"].get("model", 0) + raw.count
    fitted = run.fit(recipe, lessons, {"data": documents.digest, "raw texts": raw.digest})

    result = fitted.scores
    if old:
        changes = describe_changes(old, run.predictor(fitted), documents, material.held_out)
        result = (result or {}) | {"update": changes | {"overruled": material.overruled}}
    if tokens.old or not old:  # One update's tokens alone would make the model's older texts seem new.
        fitted.model.config.usual_tokens = tokens.extended()
    fitted.model.config.history = extended_history(
        run.start, run.start, documents, report, "updated" if old else "trained"
    )
    run.save(fitted, report, sources=trust_table(material.sources.values()) if material.sources else ())
    if any(material.unjudged()):
        write_checklist(run.predictor(fitted), material.unjudged(), output)
    if material.old and material.old.calibration:
        logger.warning(NOT_CARRIED)
    return result


def _old_model(recipe: Recipe, material: Material) -> Predictor | None:
    """With the types that are kept, and the keys that the new data has."""
    if material.old is None:
        return None
    kept = [label for label in material.old.labels if label in recipe.settings["types"]]
    context = material.context_key if material.old.context else None
    options = RunOptions(types=kept, context=context, market=material.market_key, precision=recipe.precision)
    return load_predictor(recipe.encoder, options)
