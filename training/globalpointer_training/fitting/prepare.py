"""The whole recipe of `train`, as parts for the stock `Trainer`."""

import logging
import shutil
import weakref
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from transformers import PreTrainedModel

from modeling_globalpointer.text.settings import ModelSettings

from ..analysis.training_report import summarise_recipe
from ..core.document import Document
from ..core.kept_labels import FIRST_LABELS, can_keep_labels
from ..core.outputs import Source
from ..core.signatures import group, with_options
from ..formats.options import ReadingOptions
from ..runtime.processes import is_first_process
from .data.corpus import Corpus, read_corpus
from .data.kept import write_kept
from .data.spool import Spool
from .data.tokenization import Tokenization
from .history import extended_history
from .job import Job
from .options import LearningOptions, TrainingOptions
from .recipe import Statistics, choose_recipe
from .sharing import create_repository
from .tune import tune_again
from .weak_labels.self_training import fill_in, repeated
from .weak_labels.trust import trust_table

logger = logging.getLogger(__name__)


class PreparedJob(Job):
    """The job for a corpus. It trains any drafts that fill in raw and doubtful texts when it first needs those."""

    def __init__(self, corpus: Corpus, scratch: Path, learning: LearningOptions, training: TrainingOptions) -> None:
        self.corpus, self.keeps_labels, self._learning, self._training = (
            corpus,
            learning.keep_labels,
            learning,
            training,
        )
        start, documents = corpus.start, corpus.documents
        tokens = Tokenization(start.source, corpus.settings(learning.threshold is None), training.lowercase)
        report = tokens.check(documents.with_places(), documents, corpus.held_out)
        measured = tokens.statistics(training.precision) | corpus.statistics(report)
        named = {
            "encoder": learning.encoder and start.name,
            "threshold": learning.threshold,
            "averaging": learning.averaging,
        }
        given = {name: value for name, value in named.items() if value is not None} | training.given() | corpus.given
        recipe = choose_recipe(Statistics(encoder=start.name, **measured), given)
        super().__init__(
            recipe, tokens.tokenizer, start.source, scratch, self._examples(), corpus.held_out, corpus.update
        )

        self.result: dict[str, Any] | None = None
        self.data_report = report
        if corpus.raw.count:
            report["labelled_by"]["model"] = report["labelled_by"].get("model", 0) + corpus.raw.count

    def _examples(self) -> Iterator[Document]:
        yield from repeated(self.corpus.complete, self.recipe.copies)
        yield from self._filled_in

    @cached_property
    def _filled_in(self) -> Spool:
        corpus = self.corpus
        filled_in = Spool.of(
            fill_in(self, corpus) if corpus.doubtful.count or corpus.raw.count else (), self._scratch / "filled"
        )
        self.card_sections = {"sources": trust_table(corpus.sources.values())} if corpus.sources else {}
        return filled_in

    def _load_model(self) -> PreTrainedModel:
        model, (source, name, _), action = (
            super()._load_model(),
            self.corpus.start,
            "updated" if self._update else "trained",
        )
        model.config.history = extended_history(source, name, self.corpus.documents, self.data_report, action)
        return model

    def digests(self) -> dict[str, str]:
        corpus = self.corpus
        own = {"data": corpus.documents.digest, "raw texts": corpus.raw.digest}
        return own | (corpus.update.digests() if corpus.update else {})

    def trainer_keywords(self, output_dir: Source, **arguments: Any) -> dict[str, Any]:
        training = self._training
        self.keeps_labels = self._learning.keep_labels and can_keep_labels(Path(output_dir))
        own = {"report_to": training.report_to} if training.report_to else {}
        if (name := training.push_to_hub) and is_first_process():
            name = create_repository(name, training.private)
        own |= {"push_to_hub": True, "hub_model_id": name} if name else {}
        own |= {"hub_private_repo": True} if training.private else {}
        return super().trainer_keywords(output_dir, **own | arguments)

    def finish(self) -> None:
        update = self.corpus.update
        if update:
            is_named = self._learning.threshold is not None
            tune_again(self.model, self.tokenizer, self._tuned_start(), self.held_out, self.labels(), is_named)
        super().finish()
        self.result = self.scores
        if update:
            self.result = (self.scores or {}) | {"update": update.report(self.predictor(), self.held_out)}

    def _tuned_start(self) -> Source:
        """A model in memory has its texts for tuning beside the folder that it came from."""
        source, name, _ = self.corpus.start
        return name if name and Path(name, "config.json").is_file() else source

    def labels(self) -> Path | None:
        return self._labels if self.keeps_labels and is_first_process() else None

    @cached_property
    def _labels(self) -> Path:
        corpus, folder = self.corpus, self._scratch / "labels"
        learned = [corpus.complete, self._filled_in]
        kept, total = write_kept(
            corpus.update.labels(learned) if corpus.update else {FIRST_LABELS: learned}, corpus.schema, folder
        )
        if kept < total:
            logger.info(
                f"Of {total:,} documents, {kept:,} are kept: every correction, and a sample of each market and type."
            )
        return folder


@with_options
def prepare(
    data: Any,
    *,
    learning: LearningOptions,
    training: TrainingOptions = group(without=("overwrite",)),
    settings: ModelSettings,
    reading: ReadingOptions,
) -> PreparedJob:
    """Check the data and choose the recipe as `train` does, for your own `Trainer(**job.trainer_keywords("out"))`.

    Args:
        data: Any source that `train` takes. Of a `DatasetDict`, the split "validation" or "dev" is the `eval_data`.

    Returns:
        A job with `recipe`, `model`, `tokenizer` and `trainer_keywords(output_dir, **arguments)`, in which any keyword
        of `TrainingArguments` overrides the recipe's. After training, `result` is what `train` returns.
    """
    scratch = Path(mkdtemp(prefix="globalpointer-"))
    try:
        job = PreparedJob(
            read_corpus(data, scratch, learning, training, settings, reading), scratch, learning, training
        )
    except BaseException:
        shutil.rmtree(scratch)
        raise
    weakref.finalize(job, shutil.rmtree, scratch, ignore_errors=True)
    logger.info(summarise_recipe(job.recipe))
    return job
