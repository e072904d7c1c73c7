"""What each command calls and prints. Those that need torch import it as they start."""

import os
import sys
from collections import deque
from collections.abc import Iterable
from json import dumps
from typing import Any

from tqdm import tqdm

import globalpointer_training as api

from ..errors import InputError
from ..formats.reading import Document
from ..options import MODEL_SETTINGS
from ..reports import describe_data, describe_evaluation, describe_scores, describe_tuning

_PIPELINE_OPTIONS = ("threshold", "overlap", "types", "device", "precision", "batch_size", "max_batch_tokens")


def is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def run_demo(**options: Any) -> None:
    from ..demo import demo

    _calm_libraries()
    print(demo(**options))


def run_check(data: str, json: bool = False, **options: Any) -> None:
    settings = _take(options, MODEL_SETTINGS)
    report = api.check(data, settings=settings, **options)
    _show(_as_json(report) if json else describe_data(report))


def run_train(**options: Any) -> None:
    _calm_libraries()
    if scores := api.train(**options):
        _show(describe_scores(scores))


def run_adapt(**options: Any) -> None:
    _calm_libraries()
    report = api.adapt(**options)
    _show(
        f"Masked-LM loss on {report['held_out_windows']:,} held-out windows: {report['loss_before']:.3f} before, "
        f"{report['loss_after']:.3f} after training on {report['windows']:,}. Saved in {options['output']}."
    )


def run_embed(output: str, **options: Any) -> None:
    _calm_libraries()
    api.write_vectors(tqdm(api.embed(**options), unit=" vectors", disable=None), output)


def run_tune(json: bool = False, **options: Any) -> None:
    _calm_libraries()
    report = api.tune(**options)
    _show(_as_json(report) if json else describe_tuning(report))


def run_evaluate(model: str, data: str, json: bool = False, **options: Any) -> None:
    scores = api.evaluate(_pipeline_or_file(model, options), data, **options)
    _show(_as_json(scores) if json else describe_evaluation(scores, options.get("by")))


def run_predict(model: str, data: str, output: str | None = None, to: str | None = None, **options: Any) -> None:
    documents = api.predict(_pipeline(model, options), data, **options)
    if is_first_process():
        api.write_documents(_with_progress(documents, output), output, to=to)
    else:
        deque(documents, maxlen=0)


def run_view(data: str, output: str, model: str | None = None, **options: Any) -> None:
    api.view(data, _pipeline_or_file(model, options), **options).save(output)


def run_convert(data: str, output: str | None = None, to: str | None = None, **reading: Any) -> None:
    api.write_documents(_with_progress(api.read_documents(data, **reading), output), output, to=to)


def run_export(**options: Any) -> None:
    _calm_libraries()
    report = api.export(**options)
    print(
        f"Agreement with the original: {report['agreement']:.2%} on {report['texts']:,} texts "
        f"({report['exported']:,} entities for its {report['original']:,}). Saved in {options['output']}."
    )


def run_import(**options: Any) -> None:
    _calm_libraries()
    api.import_model(**options)


def _pipeline_or_file(model: str | None, options: dict[str, Any]) -> Any:
    if model is not None and not os.path.isfile(model):
        return _pipeline(model, options)
    if given := _take(options, _PIPELINE_OPTIONS):
        raise InputError(f"--{next(iter(given)).replace('_', '-')} applies only to a model.")
    return model


def _pipeline(model: str, options: dict[str, Any]) -> Any:
    _calm_libraries()
    return api.load_pipeline(model, **_take(options, _PIPELINE_OPTIONS))


def _take(options: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: options.pop(name) for name in names if name in options}


def _with_progress(documents: Iterable[Document], output: str | None) -> Iterable[Document]:
    shares_terminal = output is None and sys.stdout.isatty()
    return tqdm(documents, unit=" texts", disable=shares_terminal or None)


def _as_json(result: dict[str, Any]) -> str:
    return dumps(result, ensure_ascii=False, indent=2)


def _show(result: str) -> None:
    if is_first_process():
        print(result)


def _calm_libraries() -> None:
    """Hide a bar for every checkpoint, and the table of unused weights: missing ones are an error here."""
    from transformers.utils import logging

    logging.set_tqdm_hook(lambda factory, args, kwargs: factory(*args, **kwargs | {"disable": True}))
    logging.get_logger("transformers.modeling_utils").addFilter(lambda record: "LOAD REPORT" not in record.getMessage())
