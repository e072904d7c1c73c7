"""Data, training, evaluation and export for GlobalPointer: all that a checkpoint does not need."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import _text_layer  # noqa: F401

if TYPE_CHECKING:
    from .core.errors import InputError as InputError
    from .fitting.adapting import adapt as adapt
    from .fitting.card import use_model_card as use_model_card
    from .fitting.checking import check as check
    from .fitting.distilling import distill as distill
    from .fitting.metrics import SpanMetrics as SpanMetrics
    from .fitting.thresholds import tune as tune
    from .fitting.training import train as train
    from .formats.data_sets import find_labels as find_labels
    from .formats.data_sets import load_documents as load_documents
    from .formats.documents import convert as convert
    from .formats.documents import read_documents as read_documents
    from .formats.writing import write_documents as write_documents
    from .interop.exporting import export as export
    from .interop.importing import import_model as import_model
    from .interop.ray_data import RayPredictor as RayPredictor
    from .interop.spark import predict_on_spark as predict_on_spark
    from .labelling.auditing import audit as audit
    from .labelling.prelabelling import prelabel as prelabel
    from .labelling.suggesting import suggest as suggest
    from .runtime.evaluation import evaluate as evaluate
    from .runtime.pipelines import load_pipeline as load_pipeline
    from .runtime.prediction import predict as predict
    from .runtime.vectors import embed as embed
    from .runtime.vectors import write_vectors as write_vectors
    from .serving.server import serve as serve
    from .viewing.page import view as view

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime would report to its makers.

_MODULES = {
    "InputError": "core.errors",
    "RayPredictor": "interop.ray_data",
    "SpanMetrics": "fitting.metrics",
    "adapt": "fitting.adapting",
    "audit": "labelling.auditing",
    "check": "fitting.checking",
    "convert": "formats.documents",
    "distill": "fitting.distilling",
    "embed": "runtime.vectors",
    "evaluate": "runtime.evaluation",
    "export": "interop.exporting",
    "find_labels": "formats.data_sets",
    "import_model": "interop.importing",
    "load_documents": "formats.data_sets",
    "load_pipeline": "runtime.pipelines",
    "predict": "runtime.prediction",
    "predict_on_spark": "interop.spark",
    "prelabel": "labelling.prelabelling",
    "read_documents": "formats.documents",
    "serve": "serving.server",
    "suggest": "labelling.suggesting",
    "train": "fitting.training",
    "tune": "fitting.thresholds",
    "use_model_card": "fitting.card",
    "view": "viewing.page",
    "write_documents": "formats.writing",
    "write_vectors": "runtime.vectors",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    """Import on first use, so that only what needs torch waits for it."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
