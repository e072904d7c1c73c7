"""GlobalPointer for Transformers. Importing this package registers the model and its pipeline."""

from transformers import AutoConfig, AutoModel
from transformers.pipelines import PIPELINE_REGISTRY

from .collator import DataCollatorForGlobalPointer
from .configuration import GlobalPointerConfig
from .document_encoder import DocumentEncoder
from .modeling import AutoModelForGlobalPointerNER
from .pipeline import GlobalPointerPipeline

__all__ = [
    "AutoModelForGlobalPointerNER",
    "DataCollatorForGlobalPointer",
    "DocumentEncoder",
    "GlobalPointerConfig",
    "GlobalPointerPipeline",
]

AutoConfig.register(GlobalPointerConfig.model_type, GlobalPointerConfig, exist_ok=True)
AutoModel.register(GlobalPointerConfig, AutoModelForGlobalPointerNER, exist_ok=True)
PIPELINE_REGISTRY.register_pipeline("globalpointer-ner", GlobalPointerPipeline, pt_model=AutoModel, type="text")

# These two make `save_pretrained` copy the code into the checkpoint.
GlobalPointerConfig.register_for_auto_class()
AutoModelForGlobalPointerNER.register_for_auto_class("AutoModel")
