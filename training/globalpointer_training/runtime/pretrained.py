"""Loading through Transformers: an encoder's or a model's config, tokenizer and weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from transformers import AutoConfig, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import logging

from modeling_globalpointer import AutoModelForGlobalPointerNER, GlobalPointerConfig, modeling
from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.configuration import NEW_MODELS
from modeling_globalpointer.loading import note_intended_length
from modeling_globalpointer.text.windows import WindowCutter
from modeling_globalpointer.torch_backend import TorchBackend
from modeling_globalpointer.workarounds import without_conversion

from ..core.errors import InputError
from ..core.hub_names import split_revision
from ..core.model_folders import CONFIG, WEIGHTS
from ..core.outputs import Source
from .model_files import check_vocabulary, is_trained, loading, tokenizer_source

STOCK_TOKENS: dict[str, Any] = {"split_tokens": False, "split_punctuation": False, "fold_widths": False}


@contextmanager
def quietly(verbosity: int | None = None) -> Iterator[None]:
    """Hide Transformers' bar for each checkpoint, and its messages below `verbosity`."""
    earlier = logging.get_verbosity()
    hook = logging.set_tqdm_hook(lambda factory, args, kwargs: factory(*args, **kwargs | {"disable": True}))
    logging.set_verbosity(verbosity or earlier)
    try:
        yield
    finally:
        logging.set_tqdm_hook(hook)
        logging.set_verbosity(earlier)


def from_pretrained(kind: Any, source: Source, **keywords: Any) -> Any:
    """It runs no code from the folder. Its table of unused weights is hidden, as missing ones are an error here."""
    name, revision = split_revision(source)
    with quietly(logging.ERROR), without_conversion():
        return kind.from_pretrained(
            name, trust_remote_code=False, **{"revision": revision} if revision else {}, **keywords
        )


def load_config(source: Source, **settings: Any) -> GlobalPointerConfig:
    """The config that a model built on this encoder, or loaded from this finished model, would have."""
    if is_trained(source):
        with loading(source, CONFIG):
            from_pretrained(GlobalPointerConfig, source)  # Its own faults come first, under its name.
        return from_pretrained(GlobalPointerConfig, source, **settings)
    with loading(source, CONFIG):
        encoder, (name, revision) = from_pretrained(AutoConfig, source), split_revision(source)
        note_intended_length(encoder, name, {"revision": revision})
    return GlobalPointerConfig(text_config=encoder, **NEW_MODELS | settings)


def load_tokenizer(source: Source, config: GlobalPointerConfig, lowercase: bool = False) -> PreTrainedTokenizerBase:
    source = tokenizer_source(source)
    with loading(source, "tokenizer.json"):
        tokenizer = from_pretrained(AutoTokenizer, source, **{"do_lower_case": True} if lowercase else {})
        # With its files missing, a tokenizer is built from its special tokens alone.
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise ValueError("it is missing, and there are no other tokenizer files.")
        if lowercase and tokenizer.tokenize("A") != tokenizer.tokenize("a"):
            raise ValueError("this tokenizer cannot lower-case.")
        if tokenizer.is_fast:
            check_vocabulary(tokenizer.backend_tokenizer, config.text_config.vocab_size, source)
    with loading(source):
        WindowCutter(tokenizer, config)
    return tokenizer


def training_tokenizer(
    start: Source, config: GlobalPointerConfig, lowercase: bool | None
) -> tuple[PreTrainedTokenizerBase, bool]:
    """The tokenizer, and whether it was made lower-case because it would read each capital as unknown."""
    tokenizer = load_tokenizer(start, config, bool(lowercase))
    is_open = lowercase is None and not is_trained(start) and getattr(tokenizer, "do_lower_case", None) is False
    if is_open and tokenizer.tokenize("A") == [tokenizer.unk_token] != tokenizer.tokenize("a"):
        return load_tokenizer(start, config, lowercase=True), True
    return tokenizer, False


def load_model(source: Source, **settings: Any) -> PreTrainedModel:
    """The caller knows whether the head is new, so nobody is told."""
    modeling.logger.addFilter(is_news := lambda record: modeling.UNTRAINED_HEAD not in record.getMessage())
    try:
        with loading(source, WEIGHTS):
            return from_pretrained(AutoModelForGlobalPointerNER, source, **settings)
    finally:
        modeling.logger.removeFilter(is_news)


def predictor_in_memory(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None) -> Predictor:
    tokenizer = tokenizer_of(model, tokenizer)
    return Predictor(TorchBackend(model), tokenizer, model.config)


def tokenizer_of(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None) -> PreTrainedTokenizerBase:
    """By default, it is the one that lies with the weights that the model was loaded from."""
    if model.config.model_type != GlobalPointerConfig.model_type:
        raise InputError(f"A {type(model).__name__} cannot be read in memory. Give its folder or its name.")
    if tokenizer is None and not model.name_or_path:
        raise InputError("This model was not loaded from a folder or the Hub. Give its tokenizer too, or a pipeline.")
    return load_tokenizer(model.name_or_path, model.config) if tokenizer is None else tokenizer


@quietly()
def save_model(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, folder: Source) -> None:
    model.save_pretrained(folder)  # Not `Trainer.save_model`, which pickles its arguments.
    tokenizer.save_pretrained(folder)
