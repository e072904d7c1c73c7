"""The two ways into `from_pretrained`. The stock method fills in whatever is missing at random; these refuse to."""

import copy
import json
import logging
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer, PreTrainedConfig, PreTrainedModel
from transformers.utils import cached_file

from .configuration import NEW_MODELS, OWN_SETTINGS, GlobalPointerConfig
from .nn.memory import Memory
from .nn.relations import RelationHead
from .text.options import InputError
from .text.tokens import knows_unspaced_words

logger = logging.getLogger(__name__)

Source = str | os.PathLike[str]
Loaded = tuple[PreTrainedModel, dict[str, Any]]

_HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder", "token")
HEAD_SETTINGS = ("head_type", "head_size", "position_encoding")
_OWN_WEIGHTS = ("head.", "memory.", "relation_head.")


def hub_options(kwargs: dict[str, Any]) -> dict[str, Any]:
    return {name: kwargs[name] for name in _HUB_OPTIONS if name in kwargs}


def read_saved_config(source: Source, kwargs: dict[str, Any]) -> dict[str, Any]:
    saved, _ = PreTrainedConfig.get_config_dict(source, **hub_options(kwargs))
    if not saved and "config" not in kwargs:
        raise OSError(f"{source} has no config.json, so it is neither an encoder nor a finished model.")
    return saved


def note_intended_length(config: PreTrainedConfig, source: Source, kwargs: dict[str, Any]) -> None:
    """Copy into a sentence encoder's config the length that it was made for, which a file of its own declares."""
    try:
        declared = cached_file(source, "sentence_bert_config.json", **hub_options(kwargs))
    except OSError:
        return
    if declared:
        config.max_seq_length = json.loads(Path(declared).read_bytes()).get("max_seq_length")


def load_encoder(model_class: type[PreTrainedModel], source: Source, kwargs: dict[str, Any]) -> Loaded:
    """Wrap a bare encoder, and give it a new head."""
    settings = {name: kwargs.pop(name) for name in (*OWN_SETTINGS, "num_labels", "label2id") if name in kwargs}
    if isinstance(kwargs.get("config"), GlobalPointerConfig):
        given = kwargs["config"]
        settings = {name: getattr(given, name) for name in OWN_SETTINGS} | settings
        settings["trained_labels"] = getattr(given, "trained_labels", None)
        kwargs |= {"config": given.text_config, "dtype": kwargs.get("dtype", torch.float32)}
    backbone, info = AutoModel.from_pretrained(source, output_loading_info=True, **kwargs)
    note_intended_length(backbone.config, source, kwargs)
    refuse_random_weights(source, (key for key in unloaded_weights(info) if not key.startswith("pooler.")))

    if settings.get("split_tokens", getattr(backbone.config, "split_tokens", None)) is None:
        settings = _usual_split(source, kwargs) | settings
    config = GlobalPointerConfig(text_config=backbone.config, name_or_path=str(source), **NEW_MODELS | settings)
    config.dtype = backbone.dtype
    model = model_class(config, backbone)
    model.memory.to(backbone.device, backbone.dtype)
    model.head.to(backbone.device, backbone.dtype).start_from_prior()
    model.relation_head, model.token_head = (_ready(model, head) for head in (model.relation_head, model.token_head))
    for name, buffer in model.named_buffers(recurse=False):
        setattr(model, name, buffer.to(backbone.device))
    return model.eval(), info


def _usual_split(source: Source, kwargs: dict[str, Any]) -> dict[str, bool]:
    """An encoder that knows Chinese or Japanese words reads them far worse when they are spelt out."""
    try:
        tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False, **hub_options(kwargs))
    except (ImportError, OSError, TypeError, ValueError):  # Its tokenizer is kept elsewhere.
        return {}
    return {"split_tokens": False, "split_punctuation": True} if knows_unspaced_words(tokenizer) else {}


def load_checkpoint(
    load: Callable[..., Loaded], source: Source, saved: dict[str, Any], kwargs: dict[str, Any]
) -> Loaded:
    """Load a finished model as it was saved, then give it the labels, head and memory that were asked for."""
    try:
        stored = GlobalPointerConfig.from_dict(dict(saved))
    except InputError as error:
        raise InputError(f"{os.path.join(source, 'config.json')}: {error}") from None
    wanted = kwargs.pop("config", None)
    if not isinstance(wanted, PreTrainedConfig):
        # Reading the config uses up options that the weights need too.
        shared = hub_options(kwargs) | {name: kwargs[name] for name in ("dtype", "torch_dtype") if name in kwargs}
        wanted, kwargs = GlobalPointerConfig.from_pretrained(wanted or source, return_unused_kwargs=True, **kwargs)
        kwargs |= shared
    as_saved = copy.deepcopy(wanted)
    for name in ("id2label", "label2id", "memory_layers", "relation_types", "token_loss", *HEAD_SETTINGS):
        setattr(as_saved, name, getattr(stored, name))
    model, info = load(source, config=as_saved, output_loading_info=True, **kwargs | {"ignore_mismatched_sizes": True})
    for name, found, expected in sorted(info["mismatched_keys"]):
        raise OSError(
            f"{os.path.join(source, 'config.json')} does not fit the weights: it gives {name} the shape "
            f"{tuple(expected)}, but that was saved as {tuple(found)}. Undo any edit of id2label or of a size. "
            "To change the types, train with this model as the encoder."
        )
    refuse_random_weights(source, unloaded_weights(info))
    if unused := sorted(key for key in info["unexpected_keys"] if key.startswith(_OWN_WEIGHTS)):
        raise OSError(f"{os.path.join(source, 'config.json')} does not fit the weights: it leaves {unused[0]} unused.")

    if any(getattr(wanted, name) != getattr(stored, name) for name in ("id2label", *HEAD_SETTINGS)):
        _replace_head(model, wanted)
    if wanted.memory_layers != stored.memory_layers:
        _resize_memory(model, wanted.memory_layers)
    model.config.relation_types, model.config.token_loss = wanted.relation_types, wanted.token_loss
    if wanted.relation_labels != stored.relation_labels or wanted.head_size != stored.head_size:
        _replace_relation_head(model, stored.relation_labels if wanted.head_size == stored.head_size else [])
    if wanted.id2label != stored.id2label or bool(wanted.token_loss) != bool(stored.token_loss):
        head = model._new_token_head()  # It serves only training, so a new one changes no answer.
        model.token_head = _ready(model, head and head.apply(model._init_weights))
    return model, info


def _ready(model: PreTrainedModel, head: Any) -> Any:
    """A new relation or token head, if there is one, beside the model's other weights."""
    if isinstance(head, RelationHead):
        head.pointers.start_from_prior()
    return head and head.to(model.head.qk.weight).eval()


def _replace_relation_head(model: PreTrainedModel, old_labels: list[str]) -> None:
    old_head, head, labels = model.relation_head, model._new_relation_head(), model.config.relation_labels
    model.relation_head = head = _ready(model, head and head.apply(model._init_weights))
    with torch.no_grad():
        for label in set(labels).intersection(old_labels):
            for new, old in zip(head.parameters(), old_head.parameters(), strict=True):
                new.view(len(labels), -1)[labels.index(label)] = old.view(len(old_labels), -1)[old_labels.index(label)]
    if untrained := [label for label in labels if label not in old_labels]:
        logger.warning(f"The relations {untrained[:20]} are newly initialized and need training.")
    if dropped := [label for label in old_labels if label not in labels]:
        logger.warning(f"{model.config.name_or_path} loses its relations {dropped[:20]}.")


def _replace_head(model: PreTrainedModel, wanted: PreTrainedConfig) -> None:
    config, old_head, old_ids = model.config, model.head, model.config.label2id
    same_kind = all(getattr(wanted, name) == getattr(config, name) for name in HEAD_SETTINGS)
    for name in ("id2label", *HEAD_SETTINGS):
        setattr(config, name, getattr(wanted, name))
    config.label2id = {label: index for index, label in config.id2label.items()}
    config.drop_calibration()
    model.head = head = model._new_head().apply(model._init_weights).to(old_head.qk.weight).eval()
    head.start_from_prior()

    kept = [label for label in config.label2id if same_kind and label in old_ids]
    if kept:
        with torch.no_grad():
            for name, new in head.named_parameters():
                old = old_head.get_parameter(name)
                if name.startswith(head.per_type_layer):
                    blocks = old.view(len(old_ids), -1)[[old_ids[label] for label in kept]]
                    new.view(config.num_labels, -1)[[config.label2id[label] for label in kept]] = blocks
                else:
                    new.copy_(old)
    else:
        model.longest_trained_span.zero_()
    untrained = [label for label in config.label2id if label not in kept]
    dropped = [label for label in old_ids if label not in config.label2id]
    logger.warning(
        f"{config.name_or_path} was saved with other labels or head settings, so it gets a new head: {len(kept)} types "
        f"keep their weights, and {len(untrained)} are newly initialized and need training {untrained[:20]}."
        + f" It loses {len(dropped)} types {dropped[:20]}."
        * bool(dropped)
    )


def _resize_memory(model: PreTrainedModel, count: int) -> None:
    """Added layers are the identity, so they change no score until they are trained."""
    trained = model.memory.layers
    if count < len(trained):
        logger.warning(f"Dropped {len(trained) - count} trained memory layers, so the model needs training again.")
    model.config.memory_layers = count
    model.memory = Memory(model.config).apply(model._init_weights).to(model.head.qk.weight).eval()
    for index, layer in enumerate(trained[:count]):
        model.memory.layers[index] = layer


def unloaded_weights(info: dict[str, Any]) -> list[str]:
    return [*info["missing_keys"], *(key for key, *_ in info["mismatched_keys"])]


def refuse_random_weights(source: Source, keys: Iterable[str]) -> None:
    if missing := sorted(keys):
        raise OSError(
            f"{source} is missing {len(missing)} of the model's weights, which would be left random: "
            f"{', '.join(missing[:3])}{', ...' if len(missing) > 3 else ''}"
        )
