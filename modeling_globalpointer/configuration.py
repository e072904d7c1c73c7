"""The settings of a GlobalPointer model as a Transformers config."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from transformers import AutoConfig, PreTrainedConfig

from .saving import SHIPPED_MODULE, replacing_code
from .text.markets import with_types
from .text.options import InputError
from .text.settings import MARKET_FORMAT, PLAIN_FORMAT, Settings, check_format, fit_to_share, numbered_labels
from .workarounds import PipelineRoutes, PushesCode, attention_of

logger = logging.getLogger(__name__)

DEFAULT_WINDOW_LENGTH, DEFAULT_CONTEXT_LENGTH = 512, 64
OWN_SETTINGS = (
    "id2label",
    "threshold",
    "relation_types",
    "relation_threshold",
    "markets",
    "calibration",
    *Settings.declared(),
)
LABEL_SHAPES = ("unknown", "flat", "overlapping")  # What training labels have shown. A later one overrules an earlier.
NEW_MODELS = {"fold_widths": True}  # A saved config that does not name a setting is from before it.

# These encoders number positions from the padding id + 1, so they hold fewer tokens than they declare.
_POSITIONS_AFTER_PADDING = {"camembert", "data2vec-text", "longformer", "mpnet", "roberta", "xlm-roberta"}


class GlobalPointerConfig(PushesCode, PreTrainedConfig, Settings):
    """An encoder, and the model's settings.

    Args:
        text_config: The encoder's config.
        id2label: The entity types, numbered from 0. There is no "O".
        threshold: The score that an entity must exceed: one number, a list by type id, or a dict by type name.
        relation_types: For each relation's label, the pairs of a head's and a tail's type that it may join.
        relation_threshold: The score that a relation must exceed.
        markets: For each market's name, a dict that may give it `types` and a `threshold` of its own.
        calibration: What `tune` fitted, to give entities a `probability` and texts a `confidence`.
        overlap: Unless it is given, it is "flat" once the model is trained on flat labels alone, and otherwise "all".
        trained_labels: While `overlap` follows the labels, whether those were "flat" or "overlapping" so far.
    """

    model_type = "globalpointer"
    sub_configs = {"text_config": AutoConfig}
    keys_to_ignore_at_inference = ["logits", "memory", "hidden_states", "attentions"]

    text_config: Any = None
    overlap: Any = field(default=None, metadata=Settings.__dataclass_fields__["overlap"].metadata)

    if TYPE_CHECKING:

        def __init__(self, **kwargs: Any) -> None: ...

    def __post_init__(self, **kwargs: Any) -> None:
        check_format(self.format_version)
        if self.text_config is None:
            self.text_config = AutoConfig.for_model("bert")
        elif isinstance(self.text_config, dict):
            self.text_config = AutoConfig.for_model(**self.text_config)
        kwargs = fit_to_share(kwargs)
        kwargs.pop("adapter", None)  # It describes the folder, and not the model that is loaded from it.
        seen = kwargs.pop("trained_labels", None)
        if self.overlap is None or (seen in LABEL_SHAPES and self.overlap == _overlap_for(seen)):
            self.note_labels(seen or "unknown")
        if "custom_pipelines" in kwargs:
            kwargs["custom_pipelines"] = PipelineRoutes(kwargs["custom_pipelines"])
        kwargs.setdefault("attn_implementation", {"text_config": attention_of(self.text_config)})
        self.id2label = numbered_labels(self.id2label, vars(self).get("label2id"))
        self.label2id: Any = None
        super().__post_init__(**kwargs)
        self.check()
        self.label2id = {label: index for index, label in enumerate(self.labels)}
        self.window_length = self.window_length or self._default_window_length()
        if self.window_overlap is None:
            self.window_overlap = self.window_length // 4
        if self.context and self.context_length is None:
            self.context_length = min(DEFAULT_CONTEXT_LENGTH, self.window_length // 4)
        if self.split_tokens is None:
            self.split_tokens = getattr(self.text_config, "split_tokens", True)
        if self.split_punctuation is None:
            self.split_punctuation = getattr(self.text_config, "split_punctuation", False)
        splits_partly = self.split_punctuation and not self.split_tokens
        is_new = self.market or self.markets or self.overlap == "cover" or splits_partly
        self.format_version = MARKET_FORMAT if is_new else PLAIN_FORMAT
        if self.window_length > (self.capacity or self.window_length):
            raise InputError(f"window_length is {self.window_length}, but the encoder holds {self.capacity} tokens.")

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "overlap":  # The user's choice holds, whatever the labels are.
            self.__dict__.pop("trained_labels", None)
        super().__setattr__(name, value)

    @property
    def follows_labels(self) -> bool:
        return hasattr(self, "trained_labels")

    def note_labels(self, shape: str) -> None:
        """Let `overlap` follow labels of one of the `LABEL_SHAPES`, beside those that it was trained on before."""
        shape = max(shape, getattr(self, "trained_labels", shape), key=LABEL_SHAPES.index)
        self.overlap = _overlap_for(shape)
        self.trained_labels = shape

    def drop_calibration(self) -> None:
        """It holds only for the weights that it was fitted on."""
        if self.calibration:
            logger.warning(
                "The model's calibration is dropped, as its weights change. `globalpointer tune` fits a new one."
            )
            self.calibration = None

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        # The base class sets overrides after `__post_init__`, unchecked and with a stale `label2id`.
        if id2label := numbered_labels(kwargs.pop("id2label", None), kwargs.pop("label2id", None)):
            kwargs["id2label"] = id2label
        overrides = {name: kwargs.pop(name) for name in OWN_SETTINGS if name in kwargs}
        if overrides.get("overlap"):
            overrides["trained_labels"] = None
        if "window_length" in overrides:
            overrides.setdefault("window_overlap", None)
        if id2label and config_dict.get("relation_types"):
            overrides.setdefault("relation_types", _carry_relations(config_dict["relation_types"], id2label))
        if config_dict.get("markets") and "markets" not in overrides:
            overrides["markets"] = _carry_markets(
                Settings.from_saved(config_dict), id2label, overrides.get("threshold")
            )
        given = overrides.get("threshold", {} if id2label else None)
        if isinstance(given, Mapping) and "id2label" in config_dict:
            overrides["threshold"] = _carry_threshold(Settings.from_saved(config_dict), id2label, given)
        return super().from_dict(config_dict | overrides, **kwargs)

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> Any:
        """Also write the code that runs the model where this package is not installed."""
        self.auto_map = {
            "AutoConfig": f"{SHIPPED_MODULE}.GlobalPointerConfig",
            "AutoModel": f"{SHIPPED_MODULE}.AutoModelForGlobalPointerNER",
        }
        route = {"impl": f"{SHIPPED_MODULE}.GlobalPointerPipeline", "pt": ["AutoModel"], "type": "text"}
        self.custom_pipelines = PipelineRoutes({"token-classification": route})
        with replacing_code(Path(save_directory)):
            return super().save_pretrained(save_directory, *args, **kwargs)

    @property
    def capacity(self) -> int | None:
        """The most tokens that the encoder takes, or `None` if its positions are all relative."""
        encoder = self.text_config
        positions = getattr(encoder, "max_position_embeddings", None)
        if positions is None or not getattr(encoder, "position_biased_input", True):
            return None
        return positions - (encoder.pad_token_id + 1 if encoder.model_type in _POSITIONS_AFTER_PADDING else 0)

    @property
    def widest_default_window(self) -> int:
        return min(DEFAULT_WINDOW_LENGTH, self.capacity or DEFAULT_WINDOW_LENGTH)

    def _default_window_length(self) -> int:
        """An encoder that was made for short texts learns slowly on longer ones."""
        made_for = getattr(self.text_config, "max_seq_length", None) or DEFAULT_WINDOW_LENGTH
        return min(self.widest_default_window, max(made_for, 2 * (self.window_overlap or 0)))


def _overlap_for(label_shape: str) -> str:
    return "flat" if label_shape == "flat" else "all"


def _carry_relations(saved: Mapping[str, Any], id2label: Mapping[int, str]) -> dict[str, Any]:
    """Under new labels, the relations between the types that stay."""
    kept = {label: [pair for pair in pairs if set(pair) <= set(id2label.values())] for label, pairs in saved.items()}
    return {label: pairs for label, pairs in kept.items() if pairs}


def _carry_markets(saved: Settings, id2label: Mapping[int, str] | None, threshold: Any) -> dict[str, Any]:
    """Under new labels, the types that stay. A threshold that was given holds in every market."""
    markets = {name: dict(own) for name, own in saved.markets.items()}
    for own in (own for own in markets.values() if "threshold" in own):
        if isinstance(threshold, Mapping):
            own["threshold"] = saved.thresholds(own["threshold"]) | dict(threshold)
        elif threshold is not None:
            del own["threshold"]
    return with_types(markets, (id2label or saved.id2label).values())


def _carry_threshold(saved: Settings, id2label: Mapping[int, str] | None, given: Mapping[str, float]) -> Any:
    """Saved thresholds follow their types' names, under new labels and beside those that were given by name."""
    labels = list((id2label or saved.id2label).values())
    if isinstance(saved.threshold, Sequence | Mapping):
        return {label: value for label, value in saved.thresholds().items() if label in labels} | dict(given)
    return dict.fromkeys(labels, saved.threshold) | dict(given) if given else saved.threshold
