"""What a training starts from and reads: an encoder or a model, and the sources of its documents."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from modeling_globalpointer.text.settings import ModelSettings

from ...core.errors import InputError
from ...core.outputs import Source
from ...formats.documents import DocumentReader
from ...formats.options import DEV_SPLITS, ReadingOptions
from ...runtime.model_files import MODEL_TYPE, is_export, is_trained, read_config
from ..options import DEFAULT_ENCODER, TrainingOptions

logger = logging.getLogger(__name__)


class Start(NamedTuple):
    """The encoder or the trained model whose weights a training starts from."""

    source: Source  # Where they are loaded from.
    name: str  # Where they came from, which differs for a model in memory.
    settings: Mapping[str, Any] = {}  # Those that a user gave to a model with an untrained head.


def starting_point(encoder: Any, tokenizer: Any, scratch: Path) -> Start:
    """A model or a pipeline in memory is copied, and so stays as it is."""
    if encoder is None or isinstance(encoder, str | os.PathLike):
        if tokenizer is not None:
            raise InputError("A tokenizer goes with a model in memory. A folder or a name brings its own.")
        if encoder and is_export(Path(encoder)):
            raise InputError(f"{encoder} is an export, which cannot be trained. Give the model that it was made from.")
        return Start(encoder or DEFAULT_ENCODER, str(encoder or DEFAULT_ENCODER))

    from ...runtime.pretrained import load_config, load_tokenizer, save_model

    if hasattr(encoder, "tokenizer"):
        encoder, tokenizer = encoder.model, tokenizer or encoder.tokenizer
    config, name, folder = encoder.config, str(encoder.config.name_or_path), scratch / "start"
    if tokenizer is None and not name:
        raise InputError("This model does not say where it came from, so give its tokenizer too.")
    tokenizer = tokenizer or load_tokenizer(name, load_config(name))
    is_ours = config.model_type == MODEL_TYPE
    if is_ours and (encoder.longest_trained_span or (name and is_trained(name))):
        save_model(encoder, tokenizer, folder)
        return Start(folder, name)
    save_model(encoder.base_model, tokenizer, folder)
    plain = load_config(folder)
    own = {key: getattr(config, key) for key in ModelSettings.declared() if is_ours}
    return Start(folder, name, {key: value for key, value in own.items() if value != getattr(plain, key)})


def each_source(data: Any, may_be_texts: bool = False) -> list[Any]:
    """A list of paths is several sources. Any other list is one, and so is a list of texts that names no file."""
    is_several = isinstance(data, list | tuple) and data and all(isinstance(item, str | os.PathLike) for item in data)
    if is_several and may_be_texts and len(data) > 1:
        is_several = os.path.exists(data[0]) or isinstance(data[0], os.PathLike)
    return list(data) if is_several else [] if data is None else [data]


def keys_about_texts(model: Any, given: Mapping[str, Any]) -> list[str | None]:
    """The keys of a text's context and market, by the options or else its config. They are never types."""
    saved = {} if model is None else read_config(model)
    return [given.get(name) or saved.get(name) for name in ("context", "market")]


def held_out_readers(
    training: TrainingOptions, reading: ReadingOptions, not_types: Sequence[str | None], data: Any = None
) -> list[DocumentReader]:
    """Without `eval_data`, `data` serves if it is a `DatasetDict` with a split for this."""
    sources = each_source(training.eval_data)
    if not sources and isinstance(data, Mapping):
        splits = [training.eval_split] if training.eval_split else DEV_SPLITS
        if split := next((name for name in splits if name in data and name != reading.split and len(data) > 1), None):
            logger.info(f"The split {split!r} is the evaluation data.")
            sources = [{split: data[split]}]
    reading = replace(reading, split=training.eval_split)
    return [DocumentReader(source, reading, DEV_SPLITS, not_types=not_types) for source in sources]
