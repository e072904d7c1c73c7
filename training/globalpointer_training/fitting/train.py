"""From data to a finished model in one call: `prepare`, the stock `Trainer`, and a safe save."""

import logging
from pathlib import Path
from typing import Any

from modeling_globalpointer.text.options import option
from modeling_globalpointer.text.settings import ModelSettings

from ..analysis.training_report import summarise_recipe
from ..core.errors import InputError
from ..core.kept_labels import can_keep_labels
from ..core.outputs import Source
from ..core.signatures import with_options
from ..formats.options import ReadingOptions
from .data.corpus import read_corpus
from .data.sources import each_source
from .options import LearningOptions, TrainingOptions
from .weak_labels.checklist import write_checklist
from .workspace import workspace

logger = logging.getLogger(__name__)


@with_options
def train(
    data: Any,
    output: Source | None = None,
    *,
    dry_run: bool = option(False, "give the recipe with the reason for each choice, and train nothing"),
    learning: LearningOptions,
    training: TrainingOptions,
    settings: ModelSettings,
    reading: ReadingOptions,
) -> Any:
    """Check the data, train, and save the model with its card and its labels. A killed run resumes when it is repeated.

    Args:
        data: Any source that `read_documents` takes, or a list of paths. It need not fit in memory.
        output: The model's folder.

    Returns:
        The scores on `eval_data`, if it was given. An update adds what it changed, under `update`. With `dry_run`, the
        recipe, whose `as_dict()` has every choice.
    """
    if output is None and not dry_run:
        raise InputError("Give the model's folder with --output, or pass --dry-run.")
    folder = None if output is None or dry_run else Path(output)
    inputs = [*each_source(data), *each_source(training.eval_data), *each_source(learning.unlabelled, True)]
    with workspace(folder, training.overwrite, inputs) as scratch:
        keeps_labels = bool(folder and learning.keep_labels and can_keep_labels(folder))
        corpus = read_corpus(data, scratch, learning, training, settings, reading)
        # These take seconds to import, which a mistake in the data should not wait for.
        from .prepare import PreparedJob
        from .run import Run

        job = PreparedJob(corpus, scratch, learning, training)
        if folder is None:
            return job.recipe
        logger.info(summarise_recipe(job.recipe))
        job.keeps_labels, run = keeps_labels, Run(folder, training)
        run.fit(job, job.digests())
        run.save(job)
        if any(corpus.unverified()):
            write_checklist(job.predictor(), corpus.unverified(), folder)
        run.upload()
        return job.result
