"""What each command calls and prints. Those that need torch import it as they start."""

import os
import sys
from collections import deque
from collections.abc import Iterable
from json import dumps
from typing import Any

from tqdm import tqdm

import globalpointer_training as api

from ..formats.reading import Document
from ..options import MODEL_SETTINGS
from ..reports import describe_data, describe_scores

_PIPELINE_OPTIONS = ("threshold", "device", "precision", "batch_size", "max_batch_tokens")


def is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def demo(**options: Any) -> None:
    from ..demo import run_demo

    _calm_libraries()
    print(run_demo(**options))


def check(data: str, json: bool = False, **options: Any) -> None:
    settings = _take(options, MODEL_SETTINGS)
    report = api.check(data, settings=settings, **options)
    _show(dumps(report, ensure_ascii=False, indent=2) if json else describe_data(report))


def train(**options: Any) -> None:
    _calm_libraries()
    if scores := api.train(**options):
        _show(describe_scores(scores))


def evaluate(model: str, data: str, json: bool = False, **options: Any) -> None:
    scores = api.evaluate(_pipeline(model, options), data, **options)
    _show(dumps(scores, ensure_ascii=False, indent=2) if json else describe_scores(scores))


def predict(model: str, data: str, output: str | None = None, to: str | None = None, **options: Any) -> None:
    documents = api.predict(_pipeline(model, options), data, **options)
    if is_first_process():
        api.write_documents(_with_progress(documents, output), output, to=to)
    else:
        deque(documents, maxlen=0)


def convert(data: str, output: str | None = None, to: str | None = None, **reading: Any) -> None:
    api.write_documents(_with_progress(api.read_documents(data, **reading), output), output, to=to)


def export(**options: Any) -> None:
    _calm_libraries()
    report = api.export(**options)
    print(
        f"Agreement with the original: {report['agreement']:.2%} on {report['texts']:,} texts "
        f"({report['exported']:,} entities for its {report['original']:,}). Saved in {options['output']}."
    )


def _pipeline(model: str, options: dict[str, Any]) -> Any:
    _calm_libraries()
    return api.load_pipeline(model, **_take(options, _PIPELINE_OPTIONS))


def _take(options: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: options.pop(name) for name in names if name in options}


def _with_progress(documents: Iterable[Document], output: str | None) -> Iterable[Document]:
    shares_terminal = output is None and sys.stdout.isatty()
    return tqdm(documents, unit=" texts", disable=shares_terminal or None)


def _show(result: str) -> None:
    if is_first_process():
        print(result)


def _calm_libraries() -> None:
    """Hide a bar for every checkpoint, and the table of unused weights: missing ones are an error here."""
    from transformers.utils import logging

    logging.set_tqdm_hook(lambda factory, args, kwargs: factory(*args, **kwargs | {"disable": True}))
    logging.get_logger("transformers.modeling_utils").addFilter(lambda record: "LOAD REPORT" not in record.getMessage())
