"""Documents as a `datasets.Dataset`."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from datasets import Dataset, Features, Json, List, Value

from ..core.errors import InputError
from ..core.signatures import with_options
from .documents import DocumentReader
from .options import ReadingOptions

_SCALARS = {str: "string", bool: "bool", int: "int64", float: "float64"}


@with_options
def load_documents(source: Any, *, reading: ReadingOptions) -> Dataset:
    """Read any supported source into memory. It takes the arguments of `read_documents`.

    Extra keys become columns, with `None` where a document lacks one.
    """
    documents: list[Any] = list(DocumentReader(source, reading))
    entities = [entity for document in documents for entity in document["entities"]]
    entity_features = _features(entities, {"start": Value("int64"), "end": Value("int64"), "label": Value("string")})
    features = _features(documents, {"text": Value("string"), "entities": List(entity_features)})
    for entity in entities:
        _protect_strings(entity, entity_features)
    for document in documents:
        _protect_strings(document, features)
    columns = {name: [document.get(name) for document in documents] for name in features}
    return Dataset.from_dict(columns, Features(features))


def _features(rows: Sequence[Mapping[str, Any]], known: dict[str, Any]) -> dict[str, Any]:
    """Arrow would take its columns from the first row, and fail on values of mixed types."""
    kinds: dict[str, set[str | None]] = {}
    for row in rows:
        for name, value in row.items():
            if name not in known:
                kinds.setdefault(name, set()).update([] if value is None else [_scalar_type(value)])
    return known | {
        name: Value(*kind) if len(kind) == 1 and None not in kind else Json() for name, kind in kinds.items()
    }


def _protect_strings(row: dict[str, Any], features: Mapping[str, Any]) -> None:
    """`Json` takes a string for JSON text wherever it can, which would turn the id "2" into 2."""
    row.update({name: json.dumps(v) for name, v in row.items() if isinstance(v, str) and features[name] == Json()})


def _scalar_type(value: Any) -> str | None:
    kind = next((kind for kind in _SCALARS if isinstance(value, kind)), None)
    return None if kind is None or (kind is int and abs(value) >= 2**63) else _SCALARS[kind]


def find_labels(documents: Iterable[Mapping[str, Any]]) -> dict[int, str]:
    """The entity types in alphabetical order, as `id2label`."""
    labels = {entity["label"] for document in documents for entity in document["entities"] or []}
    if not labels:
        raise InputError("The documents hold no entities, so there is nothing to learn.")
    return dict(enumerate(sorted(labels)))
