"""LoRA, through peft."""

from collections.abc import Callable
from typing import Any

from torch import nn
from transformers import PreTrainedModel

from ..core.errors import import_extra


def add_lora(model: PreTrainedModel, rank: int) -> Callable[[], Any]:
    """Freeze the encoder and adapt its linear layers, in place. The returned function merges the adapters into it.

    The model keeps its class, so checkpoints, the head and the saved model are the ordinary ones.
    """
    peft = import_extra("peft", "lora")
    layers = [name for name, module in model.backbone.named_modules() if isinstance(module, nn.Linear)]
    config = peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=layers)
    return peft.LoraModel(model.backbone, config, "default").merge_and_unload
