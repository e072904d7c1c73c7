"""GlobalPointer for Transformers. Importing this package registers the model and its pipeline.

The folders `text` and `answers` need neither torch nor Transformers, which take seconds to import. So this
package imports them only for a name that needs them, and registers the model as soon as anyone imports Transformers.
"""

from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from wrapt import when_imported

if TYPE_CHECKING:
    from .collator import DataCollatorForGlobalPointer as DataCollatorForGlobalPointer
    from .configuration import GlobalPointerConfig as GlobalPointerConfig
    from .document_encoder import DocumentEncoder as DocumentEncoder
    from .modeling import AutoModelForGlobalPointerNER as AutoModelForGlobalPointerNER
    from .pipeline import GlobalPointerPipeline as GlobalPointerPipeline

_MODULES = {
    "AutoModelForGlobalPointerNER": ".modeling",
    "DataCollatorForGlobalPointer": ".collator",
    "DocumentEncoder": ".document_encoder",
    "GlobalPointerConfig": ".configuration",
    "GlobalPointerPipeline": ".pipeline",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    _import_plugin()
    return getattr(import_module(_MODULES[name], __name__), name)


def _import_plugin() -> None:
    for module in (".modeling", ".pipeline"):
        import_module(module, __name__)


@when_imported(f"{__name__}.modeling")
def _register_model(modeling: ModuleType) -> None:
    from transformers import AutoConfig, AutoModel

    config, model = modeling.GlobalPointerConfig, modeling.AutoModelForGlobalPointerNER
    AutoConfig.register(config.model_type, config, exist_ok=True)
    AutoModel.register(config, model, exist_ok=True)


@when_imported(f"{__name__}.pipeline")
def _register_pipeline(pipeline: ModuleType) -> None:
    from transformers import AutoModel
    from transformers.pipelines import PIPELINE_REGISTRY

    PIPELINE_REGISTRY.register_pipeline("globalpointer-ner", pipeline.GlobalPointerPipeline, AutoModel, type="text")


@when_imported("transformers")
def _follow_transformers(transformers: ModuleType) -> None:
    with suppress(ImportError):  # There is no torch, or a part of the model is itself importing Transformers.
        _import_plugin()
