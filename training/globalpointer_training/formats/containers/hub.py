"""Hugging Face data sets: objects, saved folders and names on the Hub. `datasets` takes seconds to import."""

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...core.hub_names import split_revision
from .numbers import from_float32


def is_saved(folder: Any) -> bool:
    return Path(folder, "dataset_dict.json").exists() or Path(folder, "state.json").exists()


def load(source: str, options: Any) -> Any:
    """A data set, or a dict of them by split."""
    import datasets

    if Path(source).is_dir():
        return datasets.load_from_disk(source)
    try:
        name, pinned = split_revision(source)
        return datasets.load_dataset(name, options.subset, revision=pinned or options.revision, streaming=True)
    except Exception as error:  # The library and the HTTP client under it share no base class.
        raise InputError(f"{source} is no file or folder, and could not be loaded from the Hub: {error}") from None


def plain_rows(data: Any) -> Iterable[Any]:
    if (datasets := sys.modules.get("datasets")) and isinstance(data, datasets.Dataset | datasets.IterableDataset):
        return (with_names(row, data.features) for row in data.with_format(None))
    return data


def with_names(value: Any, feature: Any) -> Any:
    """Name each ClassLabel, and give each float32 as it was written."""
    if hasattr(feature, "int2str") and isinstance(value, int) and value >= 0:
        return feature.int2str(value)
    if getattr(feature, "dtype", None) == "float32":
        return from_float32(value)
    if isinstance(value, Mapping):
        features = feature if isinstance(feature, dict) else {}
        return {key: with_names(item, features.get(key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_names(item, getattr(feature, "feature", None)) for item in value]
    return value
