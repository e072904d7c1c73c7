"""The types that an LLM is to find, each with its description and examples."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ...core.errors import InputError
from ...formats.records import NO_LABEL, is_label

MAX_SCHEMA_BYTES = 200_000

_SHAPE = "A schema maps each type's name to its description, or to an object with `description` and `examples`."


class Kind(NamedTuple):
    description: str
    examples: list[str]


def read_schema(source: Any) -> dict[str, Kind]:
    """`source` is a file or a dict."""
    name, content = (source, _load(Path(source))) if isinstance(source, str | os.PathLike) else ("schema", source)
    if not (isinstance(content, Mapping) and content):
        raise InputError(f"{name} names no types. {_SHAPE}")
    return {label: _kind(f"{name}, type {label!r:.60}", label, entry) for label, entry in content.items()}


def _load(path: Path) -> Any:
    if path.stat().st_size > MAX_SCHEMA_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_SCHEMA_BYTES:,} bytes for a schema.")
    try:
        if path.suffix.lower() == ".json":
            return json.loads(path.read_bytes(), parse_int=str, parse_float=str, object_pairs_hook=_without_repeats)
        return yaml.load(path.read_bytes(), _TextLoader)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise InputError(f"{path} cannot be read as a schema: {error}") from None


class _TextLoader(yaml.BaseLoader):
    """It leaves every value a text, so that the type `NO` is not false and the example `007` is not 7."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        return _without_repeats(self.construct_pairs(node, deep))


def _without_repeats(pairs: list[tuple[Any, Any]]) -> dict[str, Any]:
    content: dict[str, Any] = {}
    for key, value in pairs:
        if not isinstance(key, str) or key in content:
            raise ValueError(f"{key!r:.60} is given twice." if isinstance(key, str) else "a key is not a name.")
        content[key] = value
    return content


def _kind(place: str, label: Any, entry: Any) -> Kind:
    if not is_label(label):
        raise InputError(f"{place}: its name {NO_LABEL}.")
    entry = entry if isinstance(entry, Mapping) else {"description": entry}
    description, examples = entry.get("description"), entry.get("examples") or []
    if unknown := [key for key in entry if key not in Kind._fields]:
        raise InputError(f"{place}: has the unknown key {unknown[0]!r:.60}. {_SHAPE}")
    if not (isinstance(description, str) and description.strip()):
        raise InputError(f"{place}: has no description. {_SHAPE}")
    if not (isinstance(examples, list) and all(isinstance(example, str) for example in examples)):
        raise InputError(f"{place}: its examples are not a list of texts.")
    return Kind(description.strip(), examples)
