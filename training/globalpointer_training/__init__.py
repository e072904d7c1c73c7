"""Data, training, evaluation and export for GlobalPointer: all that a checkpoint does not need."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .adapting import adapt
    from .card import use_model_card
    from .checking import check
    from .documents import find_labels, load_documents
    from .errors import InputError
    from .evaluation import evaluate
    from .exporting import export
    from .formats.reading import read_documents
    from .formats.writing import write_documents
    from .importing import import_model
    from .metrics import SpanMetrics
    from .prediction import load_pipeline, predict
    from .training import train
    from .tuning import tune
    from .vectors import embed, write_vectors
    from .viewing import view

__all__ = [
    "InputError",
    "SpanMetrics",
    "adapt",
    "check",
    "embed",
    "evaluate",
    "export",
    "find_labels",
    "import_model",
    "load_documents",
    "load_pipeline",
    "predict",
    "read_documents",
    "train",
    "tune",
    "use_model_card",
    "view",
    "write_documents",
    "write_vectors",
]

_MODULES = {
    "InputError": "errors",
    "SpanMetrics": "metrics",
    "adapt": "adapting",
    "check": "checking",
    "embed": "vectors",
    "evaluate": "evaluation",
    "export": "exporting",
    "find_labels": "documents",
    "import_model": "importing",
    "load_documents": "documents",
    "load_pipeline": "prediction",
    "predict": "prediction",
    "read_documents": "formats.reading",
    "train": "training",
    "tune": "tuning",
    "use_model_card": "card",
    "view": "viewing",
    "write_documents": "formats.writing",
    "write_vectors": "vectors",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` and `convert` do not wait for torch."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
