"""From data to a finished model in one call: read, decide, then run."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.text.options import SHARE, option
from modeling_globalpointer.text.settings import ModelSettings

from ..analysis.training_report import summarise_recipe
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
from .data.corpus import Corpus, Wishes
from .data.sources import each_source, held_out_readers, keys_about_texts
from .history import extended_history
from .options import DEFAULT_ENCODER, ENCODER, TrainingOptions
from .recipe import AVERAGING, Recipe, Statistics, choose_recipe
from .update.rehearsal import rehearsed_windows
from .update.report import describe_changes
from .update.usual_tokens import UsualTokens
from .weak_labels.checklist import write_checklist
from .weak_labels.pseudo_labels import taught
from .weak_labels.self_training import self_taught
from .weak_labels.trust import trust_table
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
        corpus = Corpus(start, readers, eval_readers, raw_readers, wishes, scratch)
        from .data.survey import Survey  # It takes seconds to import, which a mistake in the data should not wait for.

        survey = Survey(start, corpus.settings(keeps_thresholds=threshold is None), training.lowercase)
        report = survey.check(corpus.documents.with_places(), corpus.documents, corpus.held_out)
        tokens = UsualTokens(corpus.documents, survey.tokenizer, survey.config)
        measured = survey.statistics(training.precision) | corpus.statistics(report)
        recipe = choose_recipe(Statistics(encoder=str(start), familiar=tokens.familiar_share(), **measured), given)
        if output is None or dry_run:
            return recipe
        logger.info(summarise_recipe(recipe))
        return _follow(recipe, corpus, survey.tokenizer, tokens, report, Path(output), training)


def _follow(
    recipe: Recipe,
    corpus: Corpus,
    tokenizer: Any,
    tokens: UsualTokens,
    report: dict[str, Any],
    output: Path,
    training: TrainingOptions,
) -> dict[str, Any] | None:
    from .run import Run

    documents, raw, old = corpus.documents, corpus.raw, _old_model(recipe, corpus)
    rehearsed = rehearsed_windows(old, tokenizer, documents, tokens, recipe.seed) if old else []
    run = Run(recipe.encoder, tokenizer, corpus.held_out, output, corpus.scratch, training, rehearsed)

    def complete() -> Iterable[Document]:
        # With no loss of its own, a type or relation is forgotten as the encoder moves. So the old model labels it.
        return taught(old, corpus.complete(), own_sharpness=recipe.sharpness) if old else corpus.complete()

    is_filled_in = raw.count or documents.incomplete
    examples = self_taught(run, recipe, corpus, complete, old) if is_filled_in else complete()
    if raw.count:
        report["labelled_by"]["model"] = report["labelled_by"].get("model", 0) + raw.count
    fitted = run.fit(recipe, examples, {"data": documents.digest, "raw texts": raw.digest})

    result = fitted.scores
    if old:
        changes = describe_changes(old, run.predictor(fitted), documents, corpus.held_out)
        result = (result or {}) | {"update": changes | {"overruled": corpus.overruled}}
    if tokens.old or not old:  # One update's tokens alone would make the model's older texts seem new.
        fitted.model.config.usual_tokens = tokens.extended()
    fitted.model.config.history = extended_history(
        run.start, run.start, documents, report, "updated" if old else "trained"
    )
    run.save(fitted, report, sources=trust_table(corpus.sources.values()) if corpus.sources else ())
    if any(corpus.unjudged()):
        write_checklist(run.predictor(fitted), corpus.unjudged(), output)
    if corpus.old and corpus.old.calibration:
        logger.warning(NOT_CARRIED)
    return result


def _old_model(recipe: Recipe, corpus: Corpus) -> Predictor | None:
    """With the types that are kept, and the keys that the new data has."""
    if corpus.old is None:
        return None
    kept = [label for label in corpus.old.labels if label in recipe.settings["types"]]
    context = corpus.context_key if corpus.old.context else None
    options = RunOptions(types=kept, context=context, market=corpus.market_key, precision=recipe.precision)
    return load_predictor(recipe.encoder, options)
