"""A small student, trained on a teacher's scores."""

import hashlib
import os
import time
from itertools import chain, islice
from pathlib import Path
from typing import Any

from modeling_globalpointer.pairs import pair_of
from modeling_globalpointer.predictor import Predictor

from ..analysis.distilling_report import comparison_rows
from ..analysis.scores import Tally
from ..core.document import Document, gold_spans, is_annotated, with_predictions
from ..core.errors import InputError
from ..core.hub_names import claim_revision
from ..core.model_folders import GRAPH, WEIGHTS, check_output_folder, scratch_folder
from ..core.outputs import Source
from ..formats.documents import DocumentReader
from ..runtime.loading import load_predictor
from ..runtime.model_files import is_export, model_folder
from ..runtime.options import RunOptions
from ..runtime.pretrained import quietly
from ..runtime.processes import processes, refuse_shared_stdin
from ..runtime.sharding import find_entities
from .checking import each_source, held_out_readers
from .lessons import Lessons
from .options import DistillOptions
from .spool import Spool
from .students import save_student
from .teaching import taught
from .training_run import TrainingRun

_TIMED_TEXTS = 1000


@quietly()
def distill(teacher: Source, data: Any, output: Source, **keywords: Any) -> dict[str, Any]:
    """Train a small model on a teacher's scores, and save it with its card. A killed run resumes when it is repeated.

    Args:
        teacher: A trained model, or with `encoder` an export too.
        data: Any source that `predict` takes, or a list of paths. Labelled documents keep their labels.
        output: The student's folder.

    Returns:
        For the `teacher` and the `student`, `f1`, `texts_per_second` and `megabytes`. Without `eval_data`, F1 is
        `measured_against` the teacher's answers on texts that were held out.
    """
    options = DistillOptions.parse(keywords)
    name, folder = os.fspath(teacher), model_folder(claim_revision(teacher, options))
    readers = [DocumentReader(source, options, plain_lines=True) for source in each_source(data, may_be_texts=True)]
    eval_readers = held_out_readers(options)
    sources = [reader.source for reader in (*readers, *eval_readers)]
    check_output_folder(Path(output), options.overwrite, folder, *sources)
    refuse_shared_stdin(*sources)
    if options.encoder is None and is_export(folder):
        raise InputError(f"{name} is an export, which has no layers to give. Name a student with --encoder.")
    if options.encoder and options.layers:
        raise InputError("--layers takes the teacher's own layers, so it does not go with --encoder.")
    running = RunOptions.parse({"precision": options.precision, "context": options.context})
    predictor = load_predictor(folder, running)

    with scratch_folder(Path(output), f"scratch-{processes().process_index}") as scratch:
        texts = Lessons(Spool(readers, scratch / "train", needs_entities=False), predictor, holds_out=not eval_readers)
        held_out = Spool(eval_readers, scratch / "eval", options.types_per_file) if eval_readers else None
        if options.encoder is None:
            save_student(folder, options.layers, scratch / "student")
        settings = {"id2label": predictor.settings.id2label, "threshold": 0.5, "overlap": predictor.settings.overlap}
        settings |= {"context": predictor.context_key, "relation_types": predictor.settings.relation_types}
        encoder, options.encoder = options.encoder or scratch / "student", options.encoder or name
        run = TrainingRun(options, output, scratch, encoder, settings | options.model_settings(), held_out)
        report = run.check(texts.with_answers(), texts.spool)
        identity = {"data": texts.spool.digest, "teacher": _digest(folder), "layers": options.layers}
        fitted = run.fit(taught(predictor, chain(texts, texts.made_up(options.seed))), options, identity, dropout=False)

        gold = list(held_out or (with_predictions(*pair) for pair in find_entities(predictor, texts.held_out)))
        fitted.model.save_pretrained(scratch / "result")
        run.tokenizer.save_pretrained(scratch / "result")
        result = {
            "measured_against": "eval_data" if held_out else "teacher",
            "teacher": _measure(predictor, folder, gold),
            "student": _measure(load_predictor(scratch / "result", running), scratch / "result", gold),
        }
    run.save(fitted, report, teacher=name, comparison=comparison_rows(result))
    return result


def _measure(predictor: Predictor, folder: Path, gold: list[Document]) -> dict[str, Any]:
    tally = Tally()
    for document, found in find_entities(predictor, gold):
        tally.add([span for span in found if is_annotated(document, span.label)], gold_spans(document))
    start = time.perf_counter()
    timed = sum(1 for _ in predictor(pair_of(d, predictor.context_key) for d in islice(gold, _TIMED_TEXTS)))
    return {
        "f1": tally.scores()["f1"] if tally.gold else None,
        "texts_per_second": timed / (time.perf_counter() - start),
        "megabytes": _weights(folder).stat().st_size / 1e6,
    }


def _weights(folder: Path) -> Path:
    return folder / (WEIGHTS if (folder / WEIGHTS).exists() else GRAPH)


def _digest(folder: Path) -> str:
    with _weights(folder).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
