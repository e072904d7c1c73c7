"""Hugging Face data sets: objects, saved folders and names on the Hub."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import datasets

from ...core.errors import InputError
from ...core.hub_names import split_revision


def load(source: str, subset: str | None, revision: str | None) -> Any:
    """A data set, or a dict of them by split."""
    if Path(source).is_dir():
        return datasets.load_from_disk(source)
    try:
        name, pinned = split_revision(source)
        return datasets.load_dataset(name, subset, revision=pinned or revision, streaming=True)
    except Exception as error:  # The library and the HTTP client under it share no base class.
        raise InputError(f"{source} is no file or folder, and could not be loaded from the Hub: {error}") from None


def rows(data: Any) -> Iterator[Any]:
    return (with_names(row, data.features) for row in data.with_format(None))


def with_names(value: Any, feature: Any) -> Any:
    """Name each ClassLabel."""
    if isinstance(feature, datasets.ClassLabel) and isinstance(value, int) and value >= 0:
        return feature.int2str(value)
    if isinstance(value, Mapping):
        return {
            key: with_names(item, feature.get(key) if isinstance(feature, dict) else None)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [with_names(item, getattr(feature, "feature", None)) for item in value]
    return value
