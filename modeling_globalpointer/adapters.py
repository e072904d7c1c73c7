"""PEFT adapters. PEFT knows a head only by the names of Transformers' own, and saves none of a model's settings."""

import copy
from functools import partial
from importlib import import_module
from typing import Any

from transformers import PreTrainedConfig, PreTrainedModel

from .loading import Loaded, Source, hub_options, load_encoder, read_saved_config

ADAPTER = "adapter"  # Only an adapter's config.json has this key. It holds what the adapter's weights lack.
_OF_THE_ADAPTER = {"subfolder", "adapter_kwargs", "output_loading_info", "ignore_mismatched_sizes"}
_OF_THE_BASE = ("text_config", "dtype", "_attn_implementation_internal")


def follow_adapters(model: PreTrainedModel) -> None:
    """Let `task_type="TOKEN_CLS"` train the heads, and let each adapter save the model's config beside its own."""
    for name, config in model.peft_config.items():
        config.save_pretrained = partial(_save_configs, config, model)
        listed = list(getattr(config, "modules_to_save", None) or ())
        # PEFT adds "score" later. So a config that has it is a saved adapter's, whose list must stay as it is.
        if config.task_type == "TOKEN_CLS" and "score" not in listed:
            added = [part for part in _own_parts(model) if part not in listed]
            for module in [module for part in added for module in getattr(model, part).modules()]:
                for child, layer in module.named_children():
                    if hasattr(layer, "get_base_layer"):  # It was a target too, but is now trained whole.
                        setattr(module, child, layer.get_base_layer())
            config.modules_to_save = listed + added
            import_module("peft.utils.other").set_additional_trainable_modules(model, config, model.config, name)


def _own_parts(model: PreTrainedModel) -> list[str]:
    return [name for name, part in model.named_children() if name != "backbone" and list(part.parameters())]


def _save_configs(peft_config: Any, model: PreTrainedModel, save_directory: Source, **kwargs: Any) -> None:
    type(peft_config).save_pretrained(peft_config, save_directory, **kwargs)
    model.update_config()
    config = copy.deepcopy(model.config)
    setattr(config, ADAPTER, {"longest_trained_span": int(model.longest_trained_span)})
    config.save_pretrained(save_directory)


def load_adapter(
    model_class: type[PreTrainedModel], saved: dict[str, Any], source: Source, config: PreTrainedConfig, **kwargs: Any
) -> Loaded:
    """Merge it into the encoder or the model that it names. The result is an ordinary model."""
    try:
        peft = import_module("peft")
    except ModuleNotFoundError:
        raise ImportError(f"{source} is a PEFT adapter, which needs `pip install peft`.") from None
    options = hub_options(kwargs)
    adapter = peft.PeftConfig.from_pretrained(source, **options)
    base, passed_on = adapter.base_model_name_or_path, kwargs.keys() - _OF_THE_ADAPTER
    kwargs = {name: kwargs[name] for name in passed_on if name[0] != "_"} | {"revision": adapter.revision or "main"}
    kwargs["config"] = copy.deepcopy(config)
    if read_saved_config(base, kwargs).get("model_type") == config.model_type:
        model, new_parts = model_class.from_pretrained(base, **kwargs), []
    else:
        model, _ = load_encoder(model_class, base, kwargs)
        new_parts = [part for part in _own_parts(model) if part != "token_head"]

    model = peft.PeftModel.from_pretrained(model, source, **options).merge_and_unload().requires_grad_()
    vars(model).pop("peft_config", None)
    model.longest_trained_span.fill_(saved["longest_trained_span"])
    vars(model.config).update({name: value for name, value in vars(config).items() if name not in _OF_THE_BASE})
    missing = [part for part in new_parts if part not in (getattr(adapter, "modules_to_save", None) or ())]
    return model.eval(), {"missing_keys": missing, "unexpected_keys": [], "mismatched_keys": []}
