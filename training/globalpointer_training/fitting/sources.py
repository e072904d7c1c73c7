"""The sources of a training's documents."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..formats.documents import DocumentReader
from ..formats.options import DEV_SPLITS, ReadingOptions
from ..runtime.model_files import read_config
from .options import TrainingOptions


def each_source(data: Any, may_be_texts: bool = False) -> list[Any]:
    """A list of paths is several sources. Any other list is one, and so is a list of texts that names no file."""
    is_several = isinstance(data, list | tuple) and data and all(isinstance(item, str | os.PathLike) for item in data)
    if is_several and may_be_texts and len(data) > 1:
        is_several = os.path.exists(data[0]) or isinstance(data[0], os.PathLike)
    return list(data) if is_several else [] if data is None else [data]


def keys_about_texts(model: Any, given: Mapping[str, Any]) -> list[str | None]:
    """The columns that a model reads beside a text, by the options or else its config. They are never types."""
    saved = {} if model is None else read_config(model)
    return [given.get("context") or saved.get("context")]


def held_out_readers(
    training: TrainingOptions, reading: ReadingOptions, not_types: Sequence[str | None]
) -> list[DocumentReader]:
    reading = replace(reading, split=training.eval_split)
    return [
        DocumentReader(source, reading, DEV_SPLITS, not_types=not_types) for source in each_source(training.eval_data)
    ]
