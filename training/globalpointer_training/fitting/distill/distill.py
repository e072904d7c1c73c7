"""A small student, trained on a teacher's scores."""

import hashlib
import logging
import os
import time
from itertools import islice
from pathlib import Path
from typing import Any

from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.text.options import NOT_NEGATIVE, option
from modeling_globalpointer.text.settings import ModelSettings

from ...analysis.scores import Tally
from ...analysis.training_report import comparison_rows, summarise_recipe
from ...core.document import Document, gold_spans, is_annotated, with_predictions
from ...core.errors import InputError
from ...core.kept_labels import can_keep_labels
from ...core.model_folders import GRAPH, WEIGHTS
from ...core.outputs import Source
from ...core.signatures import with_options
from ...formats.documents import DocumentReader
from ...formats.options import ReadingOptions, claim_revision
from ...runtime.loading import load_predictor
from ...runtime.model_files import downloaded, is_export, is_tagger, model_folder
from ...runtime.options import RunOptions
from ...runtime.sharding import find_entities
from ..data.sources import each_source, held_out_readers, keys_about_texts
from ..data.spool import held_out_spool, labelled_spool
from ..history import extended_history
from ..options import TrainingOptions
from ..recipe import Statistics, choose_student_recipe
from ..workspace import workspace
from .texts import ENOUGH_TEXTS, StudentTexts

logger = logging.getLogger(__name__)

_TIMED_TEXTS = 1000
_INHERITED = ("id2label", "overlap", "relation_types")
_WEIGHT_FILES = (WEIGHTS, GRAPH, "*model*.safetensors", "pytorch_model.bin")


@with_options
def distill(
    teacher: Source,
    data: Any,
    output: Source,
    *,
    layers: int | None = option(None, "how many of the teacher's layers the student keeps (default: a third)"),
    encoder: str | None = option(None, "another encoder for the student, with any tokenizer", metavar="NAME"),
    made_up_texts: int | None = option(
        None, f"how many to add to your own (default: until there are {ENOUGH_TEXTS:,})", range=NOT_NEGATIVE
    ),
    keep_labels: bool = option(
        True,
        "keep a tuned teacher's texts for tuning in OUTPUT.labels; the flag turns that off",
        flag="--no-keep-labels",
        action="store_false",
    ),
    training: TrainingOptions,
    settings: ModelSettings,
    reading: ReadingOptions,
) -> dict[str, Any]:
    """Train a small model on a teacher's scores, and save it with its card. A killed run resumes when it is repeated.

    Args:
        teacher: A trained model or a stock tagger, or with `encoder` an export too. If it was tuned, so is the student.
        data: Any source that `predict` takes, or a list of paths. Labelled documents keep their labels.
        output: The student's folder.

    Returns:
        For the `teacher` and the `student`, `f1`, `texts_per_second` and `megabytes`. Without `eval_data`, F1 is
        `measured_against` the teacher's answers on texts that were held out.
    """
    from ...runtime.pretrained import save_model
    from ..data.tokenization import Tokenization
    from ..run import Run
    from .students import StudentJob, save_student, student_markets, with_one_threshold

    pinned, reading = claim_revision(teacher, reading)
    name, folder = os.fspath(teacher), downloaded(pinned) if is_tagger(pinned) else model_folder(pinned)
    not_types, sources = keys_about_texts(folder, settings.given()), each_source(data, may_be_texts=True)
    readers = [DocumentReader(source, reading, plain_lines=True, not_types=not_types) for source in sources]
    eval_readers = held_out_readers(training, reading, not_types)
    if encoder is None and is_export(folder):
        raise InputError(f"{name} is an export, which has no layers to give. Name a student with --encoder.")
    if encoder and layers:
        raise InputError("--layers takes the teacher's own layers, so it does not go with --encoder.")
    running = RunOptions(precision=training.precision, context=settings.context, market=settings.market)

    with workspace(output, training.overwrite, [folder, *sources, *each_source(training.eval_data)]) as scratch:
        predictor = load_predictor(folder, running)
        spool = labelled_spool(readers, scratch / "train")
        texts = StudentTexts(spool, with_one_threshold(predictor), not eval_readers, made_up_texts)
        held_out = held_out_spool(eval_readers, scratch, training.types_per_file)
        if encoder is None:
            own = {"id2label": predictor.settings.id2label} | settings.given()
            save_student(folder, layers, own, training.seed, scratch / "student")
        start = encoder or scratch / "student"
        inherited = {key: getattr(predictor.settings, key) for key in _INHERITED} | {
            "context": predictor.context_key,
            "market": predictor.market_key,
            "markets": student_markets(predictor.settings),
        }
        tokens = Tokenization(start, inherited | settings.given(), training.lowercase)
        report = tokens.check(texts.with_answers(), texts.spool, held_out)
        measured = tokens.statistics(training.precision) | {"complete": report["documents"]}
        statistics = Statistics(encoder=str(encoder or name), **measured)
        recipe = choose_student_recipe(
            statistics, texts.spool.count + texts.made_up, training.given() | settings.given()
        )
        logger.info(summarise_recipe(recipe))

        run = Run(Path(output), training)
        labels = scratch / "labels" if keep_labels and can_keep_labels(Path(output)) else None
        parts = recipe, tokens.tokenizer, start, scratch, texts.with_targets(recipe.seed), held_out
        job = StudentJob(*parts, teacher=folder, labels=labels)
        digests = {"data": texts.spool.digest, "teacher": _digest(folder), "layers": layers, "made up": texts.made_up}
        run.fit(job, digests)

        gold = list(held_out or (with_predictions(*pair) for pair in find_entities(predictor, texts.held_out)))
        save_model(job.model, job.tokenizer, scratch / "result")
        result = {
            "measured_against": "eval_data" if held_out else "teacher",
            "teacher": _measure(predictor, folder, gold),
            "student": _measure(load_predictor(scratch / "result", running), scratch / "result", gold),
        }
        job.model.config.history = extended_history(folder, name, texts.spool, report, "distilled")
        job.data_report = report | {"further_documents": texts.unchecked, "made_up_texts": texts.made_up}
        job.card_sections = {"teacher": name, "comparison": comparison_rows(result)}
        run.save(job)
        run.upload()
    return result


def _measure(predictor: Predictor, folder: Path, gold: list[Document]) -> dict[str, Any]:
    tally = Tally()
    for document, found in find_entities(predictor, gold):
        tally.add([span for span in found.spans if is_annotated(document, span.label)], gold_spans(document))
    start = time.perf_counter()
    timed = sum(1 for _ in predictor.answers(map(predictor.pair, islice(gold, _TIMED_TEXTS))))
    return {
        "f1": tally.scores()["f1"] if tally.gold else None,
        "texts_per_second": timed / (time.perf_counter() - start),
        "megabytes": sum(path.stat().st_size for path in _weights(folder)) / 1e6,
    }


def _weights(folder: Path) -> list[Path]:
    return next(paths for name in _WEIGHT_FILES if (paths := sorted(folder.glob(name))))


def _digest(folder: Path) -> str:
    with _weights(folder)[-1].open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
