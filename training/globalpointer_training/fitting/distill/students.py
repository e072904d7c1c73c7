"""What a student takes from its teacher: a few of its layers, its thresholds and its tuning."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn
from transformers import PreTrainedModel, set_seed

from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.loading import HEAD_SETTINGS
from modeling_globalpointer.text.settings import Settings
from modeling_globalpointer.text.spans import logit, sigmoid

from ...core.errors import InputError
from ...runtime.pretrained import load_model, load_tokenizer, save_model
from ..data.schema import without_thresholds
from ..job import Job
from ..tune import tune_again


class StudentJob(Job):
    """If its teacher was tuned, it is tuned in the same way, and keeps the texts for that in `labels`."""

    def __init__(self, *parts: Any, teacher: Path, labels: Path | None) -> None:
        super().__init__(*parts)
        self._teacher, self._labels = teacher, labels

    def finish(self) -> None:
        tune_again(self.model, self.tokenizer, self._teacher, self.held_out, self._labels)
        super().finish()

    def labels(self) -> Path | None:
        return self._labels if self._labels and self._labels.exists() else None


def with_one_threshold(teacher: Predictor) -> Predictor:
    """Targets are centred on the teacher's threshold. That cannot be a market's, as the student never sees markets."""
    settings = copy.copy(teacher.settings)
    settings.markets = without_thresholds(settings.markets)
    return replace(teacher, settings=settings)


def student_markets(teacher: Settings) -> dict[str, Any] | None:
    """The markets, with the thresholds at which the student answers as its teacher does at theirs."""
    overall, markets = teacher.thresholds(), copy.deepcopy(teacher.markets or {})
    for own in (own for own in markets.values() if "threshold" in own):
        # The loss is least where a span's logit is half that of its target.
        moved = {
            label: round(float(sigmoid((logit(value) - logit(overall[label])) / 2)), 6) if value < 1 else 1
            for label, value in teacher.thresholds(own["threshold"]).items()
        }
        own["threshold"] = moved if len(values := set(moved.values())) > 1 else values.pop()
    return markets or None


def save_student(teacher: Path, layers: int | None, settings: Mapping[str, Any], seed: int, folder: Path) -> None:
    """It keeps the embeddings, the head, and layers that are evenly spaced from the first. By default, a third.

    Fewer than a third are the first layers, as ones that lie so far apart fit each other badly.
    """
    set_seed(seed)  # Other settings may bring a new head.
    model = load_model(teacher, **{name: settings[name] for name in ("id2label", *HEAD_SETTINGS) if name in settings})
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
