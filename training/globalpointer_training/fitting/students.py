"""A student from a few of its teacher's layers."""

from pathlib import Path

from torch import nn

from ..core.errors import InputError
from ..runtime.pretrained import load_model, load_tokenizer, save_model


def save_student(teacher: Path, layers: int | None, folder: Path) -> None:
    """It keeps the embeddings, the head, and layers that are evenly spaced from the first. By default, a third.

    Fewer than a third are the first layers, as ones that lie so far apart fit each other badly.
    """
    model = load_model(teacher)
    config = model.backbone.config
    depth = config.num_hidden_layers
    third = max(1, round(depth / 3))
    if (layers := layers or third) > depth:
        raise InputError(f"layers is {layers}, but the teacher has only {depth}.")
    kept = [index if layers < third else index * depth // layers for index in range(layers)]
    stacks = (module for module in model.backbone.modules() if isinstance(module, nn.ModuleList))
    if stack := next((stack for stack in stacks if len(stack) == depth), None):  # ALBERT has one layer for all depths.
        for index in reversed(range(depth)):
            if index not in kept:
                del stack[index]
    if getattr(config, "layer_types", None):
        config.layer_types = [config.layer_types[index] for index in kept]
    config.num_hidden_layers = layers
    save_model(model, load_tokenizer(teacher, model.config), folder)
