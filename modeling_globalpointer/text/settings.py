"""What a model's config.json says beyond its encoder: all that prediction must share with training."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, Self, cast

from .markets import check_markets
from .options import NOT_NEGATIVE, SHARE, InputError, Options, option

# Each is saved in the oldest format that holds it, which the most releases read. Format 1 has no stamp.
# Format 3 added markets and covers, and format 4 the options that an export carries.
FORMAT_VERSION, MARKET_FORMAT, PLAIN_FORMAT = 4, 3, 2
DEFAULT_THRESHOLD = 0.5
MAX_TYPES, MAX_RELATION_LABELS = 10_000, 500
ENTITY_WEIGHTS, TEXT_WEIGHTS = 3, 4  # How many each of a calibration's two regressions has.

OVERLAPS = ("all", "nested", "flat", "cover")  # Each is stricter than the one before.
OVERLAP_HELP = "nested: no entities cross; flat: none overlap; cover: nor is any word left over"
FLAT_OVERLAPS = ("flat", "cover")

Threshold = float | Sequence[float] | Mapping[str, float]

SPLIT_SETTINGS = ("split_tokens", "split_punctuation")
TOKEN_SETTINGS = ("window_length", *SPLIT_SETTINGS, "fold_widths")
WINDOW_SETTINGS = (*TOKEN_SETTINGS, "window_overlap", "max_span_length", "context", "context_length")


@dataclass(kw_only=True)
class ModelSettings(Options):
    """Model settings"""

    window_length: int | None = option(None, "tokens in a window (default: what the encoder was made for, up to 512)")
    window_overlap: int | None = option(None, "tokens that windows share (default: a quarter)", range=NOT_NEGATIVE)
    split_tokens: bool | None = option(None, "cut tokens at punctuation, digits and CJK (default: as suits the data)")
    split_punctuation: bool | None = option(None, "cut tokens at punctuation and digits (default: as suits the data)")
    fold_widths: bool | None = option(None, "read full-width letters and the like as plain (default: in new models)")
    max_span_length: int | None = option(None, "the longest entity, in tokens (default: no limit)")
    context: str | None = option(None, "a key or column that the model reads beside each text", metavar="KEY")
    context_length: int | None = option(None, "the most tokens of that (default: a quarter of a window, up to 64)")
    market: str | None = option(None, "a key or column that holds each text's market", metavar="KEY")
    head_type: str = option("standard", "efficient suits many types", choices=("standard", "efficient"))
    head_size: int = option(64, "the size of a query or key")
    position_encoding: str = option("rope", "relative is Transformer-XL's", choices=("rope", "none", "relative"))
    overlap: str = option("all", f"{OVERLAP_HELP} (default: as in the data, or all)", choices=OVERLAPS)
    memory_layers: int = option(0, "let a window read the N before it", range=(0, 16))
    adversarial_noise: float = option(0.0, "how far an adversary moves a text's word embeddings", range=(0, 10))
    token_loss: float = option(0.0, "the weight of a loss on tokens' types (default: 1 if few labels)", range=(0, 100))
    nested_margin: float = option(0.0, "how far inner entities must outscore 0 (default: by recipe)", range=(0, 10))
    context_dropout: float = option(0.15, "the share of training windows that hide their context", range=SHARE)


@dataclass(kw_only=True)
class Settings(ModelSettings):
    id2label: Any = None
    threshold: Threshold = DEFAULT_THRESHOLD
    relation_types: Any = None
    relation_threshold: float = DEFAULT_THRESHOLD
    markets: Any = None
    calibration: Any = None
    format_version: int = PLAIN_FORMAT

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self:
        """From the content of a config.json."""
        check_format(saved.get("format_version", 1))
        settings = cls(**{field.name: saved[field.name] for field in fields(cls) if field.name in saved})
        settings.id2label = numbered_labels(saved.get("id2label"), saved.get("label2id"))
        settings.check()
        return settings

    @property
    def labels(self) -> list[str]:
        names = self.id2label  # Each attribute of a Transformers config takes microseconds to look up.
        return [names[index] for index in range(len(names))]

    @property
    def relation_labels(self) -> list[str]:
        return sorted(self.relation_types or ())

    def known_types(self, types: Iterable[str], added: Iterable[str] = ()) -> list[str]:
        """A user's choice of one type or several, in the order of their ids. Rules may have `added` some."""
        wanted, labels = {types} if isinstance(types, str) else set(types), [*self.labels, *added]
        if unknown := sorted(wanted.difference(labels)):
            raise InputError(f"The model has no type {unknown[0]!r}. Its types are {labels!r:.500}.")
        return [label for label in labels if label in wanted]

    def check(self) -> None:
        super().check()
        if self.head_size % 2:
            raise InputError(f"head_size must be even, not {self.head_size}.")
        if not 0 < len(self.id2label or ()) <= MAX_TYPES:
            raise InputError(f"id2label must have 1 to {MAX_TYPES:,} entity types, not {len(self.id2label or ()):,}.")
        if set(self.id2label) != set(range(len(set(self.id2label.values())))):
            raise InputError("id2label must number distinct labels from 0 with no gaps.")
        for name, key in (("context", self.context), ("market", self.market)):
            if key is not None and (not isinstance(key, str) or key in ("", "text", "entities")):
                raise InputError(f"{name} must name a key beside the text and its entities, not be {key!r:.60}.")
        if self.context and self.memory_layers:
            raise InputError("A model has a context or memory_layers, but not both.")
        self._check_relations()
        check_markets(self.markets or {}, self.labels)
        if self.calibration is not None:
            _check_calibration(self.calibration)
        self.thresholds()
        self.market_thresholds()

    def _check_relations(self) -> None:
        if not _is_score(self.relation_threshold):
            raise InputError(f"relation_threshold must be a number from 0 to 1, not {self.relation_threshold!r:.60}.")
        try:
            allowed = {label: [[a, b] for a, b in pairs] for label, pairs in (self.relation_types or {}).items()}
            named = {kind for pairs in allowed.values() for pair in pairs for kind in pair}
        except (AttributeError, TypeError, ValueError):
            raise InputError('relation_types must be like {"SIZE_OF": [["SIZE", "PRODUCT"]]}.') from None
        if unknown := named.difference(self.labels):
            raise InputError(f"relation_types names types that the model lacks: {sorted(map(str, unknown))!r:.200}.")
        if len(allowed) > MAX_RELATION_LABELS:
            raise InputError(f"There are {len(allowed):,} relation labels, and the limit is {MAX_RELATION_LABELS}.")
        self.relation_types = allowed or None

    def thresholds(self, *overrides: Threshold | None) -> dict[str, float]:
        """Each type's threshold, in the order of their ids. A dict by name changes only the types that it names."""
        per_type = dict.fromkeys(self.labels, DEFAULT_THRESHOLD)
        for threshold in (self.threshold, *(override for override in overrides if override is not None)):
            if isinstance(threshold, Mapping):
                if unknown := sorted(threshold.keys() - per_type.keys()):
                    raise InputError(f"threshold names types that the model lacks: {unknown}.")
                values: Any = list((per_type | dict(threshold)).values())
            elif _is_score(threshold):  # It is checked once, as every call of the model comes here.
                per_type = dict.fromkeys(per_type, cast(float, threshold))
                continue
            else:
                values = threshold if isinstance(threshold, Sequence) else [threshold] * len(per_type)
            if len(values) != len(per_type) or not all(map(_is_score, values)):
                raise InputError(
                    f"threshold must be a number from 0 to 1, or one for each of the {len(per_type)} types, "
                    f"not {threshold!r:.60}."
                )
            per_type = dict(zip(per_type, values, strict=True))
        return per_type

    def market_thresholds(self, *overrides: Threshold | None) -> dict[str, dict[str, float]]:
        """The same for each market that has types or a threshold of its own. A type that it lacks has 1."""
        per_market = {}
        for name, own in (self.markets or {}).items():
            if own:
                thresholds = self.thresholds(own.get("threshold"), *overrides)
                lacking = thresholds.keys() - own.get("types", thresholds)
                per_market[name] = thresholds | dict.fromkeys(lacking, 1)
        return per_market


def _is_score(value: Any) -> bool:
    return isinstance(value, float | int | Real) and 0 <= float(value) <= 1  # The check for `Real` alone is slow.


def _check_calibration(calibration: Any) -> None:
    try:
        is_whole = "overlap" in calibration and all(
            _are_numbers(fit["entity_weights"], ENTITY_WEIGHTS)
            and _are_numbers(fit["text_weights"], TEXT_WEIGHTS)
            and _are_numbers([fit["texts"], *fit["usual"]["confidence"], *fit["usual"]["entities"]], 5)
            for fit in (calibration["overall"], *calibration["markets"].values())
        )
    except (AttributeError, KeyError, TypeError):
        is_whole = False
    if not is_whole:
        raise InputError("calibration is not as `globalpointer tune` writes it. Remove it, and tune the model again.")


def _are_numbers(values: Sequence[float], count: int) -> bool:
    return len(values) == count and all(map(math.isfinite, values))


def check_format(version: Any) -> None:
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"format_version is {version!r}, and this release reads formats up to {FORMAT_VERSION}. "
            "Please upgrade globalpointer-transformers."
        )


def fit_to_share(saved: Mapping[str, Any]) -> dict[str, Any]:
    """A config's content without the words of training texts and the names of their files, which format 3 listed."""
    content = {key: value for key, value in saved.items() if key != "usual_tokens"}
    if steps := content.get("history"):
        content["history"] = [dict(step) for step in steps]
        for step in (step for step in content["history"] if "data" in step):
            step["files"] = len(step.pop("data"))
    return content


def numbered_labels(id2label: Any, label2id: Any) -> dict[int, str] | None:
    """`id2label` with numbers for keys. Without it, `label2id` is turned round."""
    if id2label is None and isinstance(label2id, Mapping):
        id2label = {index: label for label, index in label2id.items()}
        if len(id2label) < len(label2id):
            raise InputError("label2id gives two labels the same number.")
    if id2label is None:
        return None
    if not isinstance(id2label, Mapping) or not all(str(index).isdecimal() for index in id2label):
        raise InputError(f'id2label must map numbers to names, as {{"0": "BRAND"}} does, not be {id2label!r:.60}.')
    return {int(index): label for index, label in id2label.items()}
