"""Data, training, evaluation and export for GlobalPointer: all that a checkpoint does not need."""

import os
from importlib import import_module
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime would report to its makers.

_MODULES = {
    "InputError": "core.errors",
    "RayPredictor": "interop.ray_data",
    "SpanMetrics": "fitting.metrics",
    "adapt": "fitting.adapt.adapt",
    "audit": "labelling.auditing",
    "check": "fitting.check",
    "convert": "formats.documents",
    "decode_predictions": "fitting.metrics",
    "distill": "fitting.distill.distill",
    "embed": "runtime.vectors",
    "evaluate": "runtime.evaluate",
    "export": "interop.exporting",
    "find_labels": "formats.data_sets",
    "import_model": "interop.importing",
    "load_documents": "formats.data_sets",
    "load_pipeline": "runtime.pipelines",
    "predict": "runtime.predict",
    "predict_on_spark": "interop.spark",
    "prelabel": "labelling.prelabelling",
    "prepare": "fitting.prepare",
    "read_documents": "formats.documents",
    "serve": "serving.server",
    "suggest": "labelling.suggesting",
    "train": "fitting.train",
    "tune": "fitting.tune",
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
