"""A student from a few of its teacher's layers."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn
from transformers import PreTrainedModel, set_seed

from modeling_globalpointer.loading import HEAD_SETTINGS

from ...core.errors import InputError
from ...runtime.pretrained import load_model, load_tokenizer, save_model


def save_student(teacher: Path, layers: int | None, settings: Mapping[str, Any], seed: int, folder: Path) -> None:
    """It keeps the embeddings, the head, and layers that are evenly spaced from the first. By default, a third.

    Fewer than a third are the first layers, as ones that lie so far apart fit each other badly.
    """
    set_seed(seed)  # Other settings may bring a new head.
    model = load_model(teacher, **{name: settings[name] for name in HEAD_SETTINGS if name in settings})
    config = model.backbone.config
    depth = config.num_hidden_layers
    third = max(1, round(depth / 3))
    if (layers := layers or third) > depth:
        raise InputError(f"layers is {layers}, but the teacher has only {depth}.")
    kept = [index if layers < third else index * depth // layers for index in range(layers)]
    stack = layers_of(model.backbone)
    for index in reversed(range(len(stack))):
        if index not in kept:
            del stack[index]
    if getattr(config, "layer_types", None):
        config.layer_types = [config.layer_types[index] for index in kept]
    config.num_hidden_layers = layers
    save_model(model, load_tokenizer(teacher, model.config), folder)


def layers_of(encoder: PreTrainedModel) -> nn.ModuleList:
    """It is empty for ALBERT, which has one layer for all depths."""
    stacks = (module for module in encoder.modules() if isinstance(module, nn.ModuleList))
    return next((stack for stack in stacks if len(stack) == encoder.config.num_hidden_layers), nn.ModuleList())
