"""Hugging Face data sets: objects, Parquet files, saved folders and names on the Hub."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import datasets
import pyarrow
import pyarrow.parquet

from ..core.errors import InputError
from ..core.hub_names import split_revision
from .records import Entry, Record

_PARQUET_ROWS = 256


def load(source: str, subset: str | None, revision: str | None) -> Any:
    """A data set, or a dict of them by split."""
    if Path(source).is_dir():
        return datasets.load_from_disk(source)
    try:
        name, pinned = split_revision(source)
        return datasets.load_dataset(name, subset, revision=pinned or revision, streaming=True)
    except Exception as error:  # The library and the HTTP client under it share no base class.
        raise InputError(f"{source} is no file or folder, and could not be loaded from the Hub: {error}") from None


def entries(rows: Any, name: str, parse: Callable[[Any], Record], features: Any = None) -> Iterator[Entry]:
    if isinstance(rows, datasets.Dataset | datasets.IterableDataset):
        rows, features = rows.with_format(None), rows.features
    for number, row in enumerate(rows, 1):
        yield Entry(f"{name}, row {number}", partial(parse, _plain_row(row, features)))


def parquet_entries(path: Path, parse: Callable[[Any], Record]) -> Iterator[Entry]:
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            features = datasets.Features.from_arrow_schema(file.schema_arrow)
            rows = (row for batch in file.iter_batches(_PARQUET_ROWS) for row in batch.to_pylist())
            yield from entries(map(features.decode_example, rows), str(path), parse, features)
    except pyarrow.ArrowException as error:
        raise InputError(f"{path} is not a valid Parquet file: {error}") from None


def _plain_row(row: Any, features: Any) -> Any:
    """Name each ClassLabel, and make a list of entities from lists of their starts, ends and labels."""
    if not isinstance(row, Mapping):
        return list(row) if isinstance(row, tuple) else row
    row = _named(row, features)
    for key in ("entities", "spans", "entity_mentions", "ner"):
        if _is_columns(value := row.get(key)):
            row[key] = [dict(zip(value, items, strict=True)) for items in zip(*value.values(), strict=True)]
    return row


def _is_columns(value: Any) -> bool:
    is_lists = isinstance(value, dict) and all(isinstance(column, list) for column in value.values())
    return is_lists and len(set(map(len, value.values()))) == 1


def _named(value: Any, feature: Any) -> Any:
    if isinstance(feature, datasets.ClassLabel) and isinstance(value, int) and value >= 0:
        return feature.int2str(value)
    if isinstance(value, Mapping):
        return {
            key: _named(item, feature.get(key) if isinstance(feature, dict) else None) for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_named(item, getattr(feature, "feature", None)) for item in value]
    return value
