"""The settings of a GlobalPointer model."""

from collections.abc import Mapping, Sequence
from typing import Any

from transformers import AutoConfig, PreTrainedConfig

from .selection import check_overlap

DEFAULT_THRESHOLD = 0.5
DEFAULT_WINDOW_LENGTH = 512
MAX_TYPES = 10_000

_UPPER_LIMITS = {"memory_layers": 16, "boundary_smoothing": 0.5, "adversarial_noise": 10}

# These encoders number positions from the padding id + 1, so they hold fewer tokens than they declare.
_POSITIONS_AFTER_PADDING = {"camembert", "data2vec-text", "longformer", "mpnet", "roberta", "xlm-roberta"}

Threshold = float | Sequence[float] | Mapping[str, float]


class GlobalPointerConfig(PreTrainedConfig):
    """An encoder, a span head, and all that prediction must share with training.

    Args:
        text_config: The encoder's config.
        id2label: The entity types, numbered from 0. There is no "O".
        head_type: "standard" gives each type its own queries and keys; "efficient" shares them among types.
        head_size: The size of a query or key.
        position_encoding: "rope", "none", or "relative" as in Transformer-XL.
        window_length: Tokens in a window, special ones included. By default 512, or less if the encoder holds less.
        window_overlap: Tokens that neighbouring windows share. By default a quarter of the window.
        max_span_length: The longest entity, in tokens. `None` sets no limit.
        split_tokens: Whether to cut tokens at punctuation, digits and each character of scripts without spaces.
            By default true, unless the encoder was adapted without.
        threshold: The score that an entity must exceed: one number, a list by type id, or a dict by type name.
        overlap: Which entities may stand together: "all", "nested" (none cross) or "flat" (none overlap).
        memory_layers: Attention layers through which a window reads those before it, one window further for each.
        boundary_smoothing: In training, the share of each target that goes to the spans one token off.
        adversarial_noise: In training, how far an adversary moves each text's word embeddings, in lengths of one.
    """

    model_type = "globalpointer"
    sub_configs = {"text_config": AutoConfig}
    keys_to_ignore_at_inference = ["logits", "memory", "hidden_states", "attentions"]

    text_config: Any = None
    head_type: str = "standard"
    head_size: int = 64
    position_encoding: str = "rope"
    window_length: int | None = None
    window_overlap: int | None = None
    max_span_length: int | None = None
    split_tokens: bool | None = None
    threshold: Threshold = DEFAULT_THRESHOLD
    overlap: str = "all"
    memory_layers: int = 0
    boundary_smoothing: float = 0.0
    adversarial_noise: float = 0.0

    def __post_init__(self, **kwargs: Any) -> None:
        if self.text_config is None:
            self.text_config = AutoConfig.for_model("bert")
        elif isinstance(self.text_config, dict):
            self.text_config = AutoConfig.for_model(**self.text_config)
        if self.window_length is None:
            self.window_length = min(DEFAULT_WINDOW_LENGTH, self._encoder_capacity() or DEFAULT_WINDOW_LENGTH)
        if self.window_overlap is None:
            self.window_overlap = self.window_length // 4
        if self.split_tokens is None:
            self.split_tokens = getattr(self.text_config, "split_tokens", True)
        # The base class would reset the encoder's choice of attention to None.
        kwargs.setdefault("attn_implementation", {"text_config": self.text_config._attn_implementation})
        super().__post_init__(**kwargs)
        self.label2id = {label: index for index, label in self.id2label.items()}
        self._check()

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        # The base class sets overrides after `__post_init__`, unchecked and with a stale `label2id`.
        overrides = {name: kwargs.pop(name) for name in OWN_SETTINGS if name in kwargs}
        if "window_length" in overrides:
            overrides.setdefault("window_overlap", None)
        if "id2label" in overrides and "threshold" not in overrides and "id2label" in config_dict:
            overrides["threshold"] = _carry_threshold(config_dict, overrides["id2label"])
        kwargs.pop("label2id", None)
        return super().from_dict(config_dict | overrides, **kwargs)

    def _encoder_capacity(self) -> int | None:
        """The most tokens that the encoder takes, or `None` if its positions are all relative."""
        encoder = self.text_config
        positions = getattr(encoder, "max_position_embeddings", None)
        if positions is None or not getattr(encoder, "position_biased_input", True):
            return None
        return positions - (encoder.pad_token_id + 1 if encoder.model_type in _POSITIONS_AFTER_PADDING else 0)

    def _check(self) -> None:
        if self.head_type not in ("standard", "efficient"):
            raise ValueError(f"head_type must be 'standard' or 'efficient', not {self.head_type!r}.")
        if self.position_encoding not in ("rope", "none", "relative"):
            raise ValueError(f"position_encoding must be 'rope', 'none' or 'relative', not {self.position_encoding!r}.")
        if self.head_size < 2 or self.head_size % 2:
            raise ValueError(f"head_size must be even and positive, not {self.head_size}.")
        if not 0 < self.num_labels <= MAX_TYPES:
            raise ValueError(f"A model takes 1 to {MAX_TYPES:,} entity types, not {self.num_labels:,}.")
        if sorted(self.label2id.values()) != list(range(self.num_labels)):
            raise ValueError("id2label must number distinct labels from 0 with no gaps.")
        if self.max_span_length is not None and self.max_span_length < 1:
            raise ValueError(f"max_span_length must be positive or None, not {self.max_span_length}.")
        for name, limit in _UPPER_LIMITS.items():
            if not 0 <= getattr(self, name) <= limit:
                raise ValueError(f"{name} must be from 0 to {limit}, not {getattr(self, name)}.")
        capacity = self._encoder_capacity()
        if capacity and self.window_length and self.window_length > capacity:
            raise ValueError(f"window_length is {self.window_length}, but the encoder holds {capacity} tokens.")
        threshold_per_type(self.threshold, self.id2label)
        check_overlap(self.overlap)


OWN_SETTINGS = ("id2label", *(name for name in GlobalPointerConfig.__annotations__ if name != "text_config"))


def threshold_per_type(threshold: Threshold, id2label: Mapping[int, str]) -> list[float]:
    """Spell out any form of `threshold` as one number per type id."""
    labels = [id2label[index] for index in range(len(id2label))]
    if isinstance(threshold, Mapping):
        if unknown := sorted(set(threshold) - set(labels)):
            raise ValueError(f"threshold names types that the model lacks: {unknown}.")
        values = [threshold.get(label, DEFAULT_THRESHOLD) for label in labels]
    else:
        values = list(threshold) if isinstance(threshold, Sequence) else [threshold] * len(labels)
    if len(values) != len(labels) or not all(0 <= value <= 1 for value in values):
        raise ValueError(f"threshold must be one score from 0 to 1, or one for each of the {len(labels)} types.")
    return values


def _carry_threshold(saved: Mapping[str, Any], id2label: Mapping[int, str]) -> Threshold:
    """Under new labels, thresholds that were set per type follow their types' names."""
    threshold = saved.get("threshold", DEFAULT_THRESHOLD)
    if isinstance(threshold, Sequence):
        threshold = {label: threshold[int(index)] for index, label in saved["id2label"].items()}
    if isinstance(threshold, Mapping):
        return {label: value for label, value in threshold.items() if label in id2label.values()}
    return threshold
