"""Options and their defaults. This module is light, so that `--help` is quick."""

import math
from dataclasses import dataclass
from typing import Any

from .errors import InputError

DEFAULT_ENCODER = "microsoft/mdeberta-v3-base"
PRECISIONS = ("auto", "fp32", "bf16", "fp16")
DEV_SPLITS = ("validation", "valid", "dev")
RECIPES: dict[str, dict[str, Any]] = {"fast": {"adversarial_noise": 0.0}, "best": {"adversarial_noise": 0.25}}
ADAPTING_EPOCHS = 3
VECTOR_UNITS, POOLINGS = ("text", "token", "entity"), ("mean", "cls")
MIN_AGREEMENT = {"float32": 0.995, "int8": 0.95}

MODEL_SETTINGS = (
    "head_type",
    "head_size",
    "position_encoding",
    "window_length",
    "window_overlap",
    "max_span_length",
    "split_tokens",
    "overlap",
    "memory_layers",
    "boundary_smoothing",
    "adversarial_noise",
)
_POSITIVE = (
    "epochs",
    "batch_size",
    "max_batch_tokens",
    "accumulation_steps",
    "learning_rate",
    "head_learning_rate",
    "lora_rank",
)


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """What `train` takes as keywords. `None` leaves the choice to the data, the encoder or `GlobalPointerConfig`."""

    encoder: str = DEFAULT_ENCODER
    recipe: str = "fast"
    epochs: int | None = None
    batch_size: int = 32
    max_batch_tokens: int = 2048
    accumulation_steps: int = 1
    learning_rate: float | None = None
    head_learning_rate: float = 1e-3
    precision: str = "auto"
    freeze_embeddings: bool = False
    gradient_checkpointing: bool = False
    lora: bool = False
    lora_rank: int = 16
    lowercase: bool = False
    types_per_file: bool = False
    seed: int = 42

    head_type: str | None = None
    head_size: int | None = None
    position_encoding: str | None = None
    window_length: int | None = None
    window_overlap: int | None = None
    max_span_length: int | None = None
    split_tokens: bool | None = None
    overlap: str | None = None
    memory_layers: int | None = None
    boundary_smoothing: float | None = None
    adversarial_noise: float | None = None

    def __post_init__(self) -> None:
        for name in _POSITIVE:
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise InputError(f"{name} must be positive, not {value}.")
        if self.recipe not in RECIPES:
            raise InputError(f"recipe must be one of {', '.join(RECIPES)}, not {self.recipe!r}.")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"seed must be from 0 to {2**32 - 1}, not {self.seed}.")

    def model_settings(self) -> dict[str, Any]:
        """The fields of `GlobalPointerConfig` that were given, over the recipe's."""
        given = {name: getattr(self, name) for name in MODEL_SETTINGS if getattr(self, name) is not None}
        return RECIPES[self.recipe] | given
