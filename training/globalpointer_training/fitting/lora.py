"""LoRA, through peft."""

from typing import Any

from torch import Tensor, nn
from transformers import PreTrainedModel, TrainerCallback

from ..core.errors import InputError, import_extra

_ADAPTER = "default"


class Lora(TrainerCallback):
    """Freezes the encoder and adapts its linear layers, in place. When training ends, it merges the adapters.

    The model keeps its class. A checkpoint has the merged weights under their usual names, so that it loads as an
    ordinary model, and the adapters beside them, so that it resumes.
    """

    def __init__(self, model: PreTrainedModel, rank: int) -> None:
        peft = import_extra("peft", "lora")
        layers = [name for name, module in model.backbone.named_modules() if isinstance(module, nn.Linear)]
        config = peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=layers)
        self._adapted = peft.LoraModel(model.backbone, config, _ADAPTER)
        for layer in map(model.backbone.get_submodule, layers):
            layer.register_state_dict_post_hook(_save_merged)
            layer.register_load_state_dict_pre_hook(_load_adapters)

    def on_train_begin(self, *args: Any, **kwargs: Any) -> None:
        if self._adapted is None:
            raise InputError("This job's adapters were merged when its training ended. Call `prepare` again.")

    def on_train_end(self, *args: Any, **kwargs: Any) -> None:
        self._adapted.merge_and_unload()
        self._adapted = None


def _save_merged(layer: Any, state: dict[str, Tensor], prefix: str, _: Any) -> None:
    for name, _weight in layer.base_layer.named_parameters():
        state[prefix + name] = state.pop(f"{prefix}base_layer.{name}")
    state[f"{prefix}weight"] = state[f"{prefix}weight"] + layer.get_delta_weight(_ADAPTER).detach()


def _load_adapters(layer: Any, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """The frozen weights are still those that the checkpoint's run began with."""
    for name, weight in layer.base_layer.named_parameters():
        state.pop(prefix + name, None)
        state[f"{prefix}base_layer.{name}"] = weight.detach()
