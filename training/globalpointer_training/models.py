"""Loading a model for a command, with errors that a user can act on."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from huggingface_hub.errors import StrictDataclassError
from safetensors import SafetensorError
from transformers import AutoConfig, AutoTokenizer, PreTrainedConfig, PreTrainedTokenizerBase

from modeling_globalpointer import GlobalPointerConfig
from modeling_globalpointer.loading import read_saved_config
from modeling_globalpointer.windows import WindowCutter

from .errors import InputError

Source = str | os.PathLike[str]


@contextmanager
def loading(source: Source) -> Iterator[None]:
    """Transformers reports a wrong name, a damaged file and a bad setting with many kinds of error."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, SafetensorError, StrictDataclassError) as error:
        cause = " ".join(str(error).split())
        missing = "" if os.path.isdir(source) or not isinstance(error, OSError) else "there is no such folder, and: "
        raise InputError(f"Cannot load the model {os.fspath(source)}: {missing}{cause}") from error


def load_config(source: Source, **settings: Any) -> GlobalPointerConfig:
    """The config that a model built on this encoder, or loaded from this finished model, would have."""
    with loading(source):
        config = AutoConfig.from_pretrained(source, trust_remote_code=False)
        if isinstance(config, GlobalPointerConfig):
            return GlobalPointerConfig.from_pretrained(source, **settings)
        return GlobalPointerConfig(text_config=config, **settings)


def has_fixed_splitting(source: Source) -> bool:
    """Whether it was trained or adapted here, and so is used to its tokens being split or whole."""
    with loading(source):
        return "split_tokens" in read_saved_config(source, {})


def load_tokenizer(source: Source, config: PreTrainedConfig, lowercase: bool = False) -> PreTrainedTokenizerBase:
    with loading(source):
        tokenizer = AutoTokenizer.from_pretrained(
            source, trust_remote_code=False, **{"do_lower_case": True} if lowercase else {}
        )
        # With its files missing, a tokenizer is built from its special tokens alone.
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise ValueError("it has no tokenizer files.")
        if lowercase and tokenizer.tokenize("A") != tokenizer.tokenize("a"):
            raise ValueError("its tokenizer cannot lower-case.")
        WindowCutter(tokenizer, config)
    return tokenizer
