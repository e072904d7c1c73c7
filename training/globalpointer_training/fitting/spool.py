"""Documents and windows on disk, so that data larger than memory, or from a pipe, can be read many times."""

import hashlib
import json
import uuid
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow
from datasets import Dataset
from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from modeling_globalpointer import DocumentEncoder
from modeling_globalpointer.pairs import CONTEXT, context_of

from ..core.document import Document, blocks
from ..core.errors import InputError
from ..formats.documents import DocumentReader

SOFT_TARGET = "_soft_target"  # The key of an entity that a model is only so sure of.

_KEYS = ("text", "entities", "annotated_labels", "relations")
_ROWS = ("offset_mapping", "span_targets", "relation_targets", "labels")


class Spool:
    """The documents of some readers, copied to a file. `digest` tells whether two runs have the same data.

    Args:
        types_per_source: Whether a document with no `annotated_labels` was labelled only for its source's types.
    """

    def __init__(
        self, readers: Sequence[DocumentReader], path: Path, types_per_source: bool = False, needs_entities: bool = True
    ) -> None:
        self._path, self._types_per_source = path, types_per_source
        self.name = ", ".join(reader.name for reader in readers)
        self.types: list[set[str]] = []  # Per reader.
        self.count = self.partly_labelled = self.incomplete = 0
        digest = hashlib.sha256()
        with path.open("w", encoding="ascii") as file:
            for number, reader in enumerate(readers):
                self.types.append(set())
                for place, document in reader.with_places():
                    content = json.dumps(document, default=str)  # Data sets may hold dates.
                    file.write(f"[{number}, {json.dumps(place)}, {content}]\n")
                    digest.update(content.encode())
                    self.types[-1].update(entity["label"] for entity in document["entities"])
                    self.count += 1
                    self.incomplete += bool(document.get("incomplete"))
                    is_partial = document.get("annotated_labels") is not None or (types_per_source and len(readers) > 1)
                    self.partly_labelled += is_partial
                reader.refuse_suspect_offsets()
        if needs_entities and not any(self.types):
            raise InputError(f"{readers[0].name} holds no entities, so there is nothing to learn or to score.")
        self.named_types = set[str]().union(*(reader.types for reader in readers))
        self.interpretations = [f"{reader.name}: {reader.interpretation}" for reader in readers]
        self.digest, self.is_partly_labelled = (
            digest.hexdigest(),
            types_per_source or self.partly_labelled + self.incomplete > 0,
        )

    def with_sources(self) -> Iterator[tuple[int, str, Document]]:
        """Each document with the number of its reader and its place."""
        with self._path.open(encoding="ascii") as file:
            for number, place, document in map(json.loads, file):
                if self._types_per_source and document.get("annotated_labels") is None:
                    document["annotated_labels"] = sorted(self.types[number])
                yield number, place, document

    def with_places(self) -> Iterator[tuple[str, Document]]:
        return ((place, document) for _, place, document in self.with_sources())

    def __iter__(self) -> Iterator[Document]:
        return (document for _, document in self.with_places())


def encode_windows(
    documents: Iterable[Document], tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig, folder: Path
) -> Dataset:
    encode = DocumentEncoder(tokenizer, config, warn=False, soft_key=SOFT_TARGET)

    def columns(block: list[Document]) -> dict[str, list[Any]]:
        contexts = [context_of(document, config.context) for document in block]
        return {key: [document.get(key) for document in block] for key in _KEYS} | {CONTEXT: contexts}

    return write_windows(map(encode, map(columns, blocks(documents))), folder / f"{uuid.uuid4().hex}.arrow")


def write_windows(batches: Iterable[dict[str, list[Any]]], path: Path) -> Dataset:
    """Write batches of columns of arrays, and map them into memory. There must be at least one."""
    tables = (pyarrow.table({name: _lists(name, column) for name, column in columns.items()}) for columns in batches)
    first = next(tables)
    with pyarrow.ipc.new_stream(str(path), first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
    return Dataset.from_file(str(path))


def _lists(name: str, column: list[Any]) -> pyarrow.Array:
    numbers = pyarrow.list_(pyarrow.float32() if name == "span_targets" else pyarrow.int32())
    return pyarrow.array([array.tolist() for array in column], pyarrow.list_(numbers) if name in _ROWS else numbers)
