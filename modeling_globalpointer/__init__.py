"""GlobalPointer for Transformers. Importing this package registers the model and its pipeline."""

__all__ = [
    "AutoModelForGlobalPointerNER",
    "DataCollatorForGlobalPointer",
    "DocumentEncoder",
    "GlobalPointerConfig",
    "GlobalPointerPipeline",
]

try:
    import torch  # noqa: F401
    from transformers import AutoConfig, AutoModel
except ImportError:
    pass  # `predictor` and the modules under it work without them.
else:
    from transformers.pipelines import PIPELINE_REGISTRY

    from .collator import DataCollatorForGlobalPointer
    from .configuration import GlobalPointerConfig
    from .document_encoder import DocumentEncoder
    from .modeling import AutoModelForGlobalPointerNER
    from .pipeline import GlobalPointerPipeline

    AutoConfig.register(GlobalPointerConfig.model_type, GlobalPointerConfig, exist_ok=True)
    AutoModel.register(GlobalPointerConfig, AutoModelForGlobalPointerNER, exist_ok=True)
    PIPELINE_REGISTRY.register_pipeline("globalpointer-ner", GlobalPointerPipeline, pt_model=AutoModel, type="text")

    # These two make `save_pretrained` copy the code into the checkpoint.
    GlobalPointerConfig.register_for_auto_class()
    AutoModelForGlobalPointerNER.register_for_auto_class("AutoModel")
