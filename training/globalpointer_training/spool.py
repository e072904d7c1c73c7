"""Documents and windows on disk, so that data larger than memory, or from a pipe, can be read many times."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow
from datasets import Dataset
from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from modeling_globalpointer import DocumentEncoder

from .errors import InputError
from .formats.reading import Document, DocumentReader

_ROWS = pyarrow.list_(pyarrow.list_(pyarrow.int32()))
_WINDOWS = pyarrow.schema(
    {"input_ids": pyarrow.list_(pyarrow.int32()), "offset_mapping": _ROWS, "span_targets": _ROWS, "labels": _ROWS}
)
_BLOCK_DOCUMENTS, _BLOCK_CHARACTERS = 2048, 500_000


def blocks(documents: Iterable[Document], scale: int = 1) -> Iterator[list[Document]]:
    """Lists of documents that are small enough to hold in memory."""
    block, characters = [], 0
    for document in documents:
        block.append(document)
        characters += len(document["text"])
        if len(block) >= scale * _BLOCK_DOCUMENTS or characters >= scale * _BLOCK_CHARACTERS:
            yield block
            block, characters = [], 0
    if block:
        yield block


class Spool:
    """A reader's documents, copied to a file. `digest` tells whether two runs have the same data."""

    def __init__(self, reader: DocumentReader, path: Path) -> None:
        self._path = path
        digest, entities = hashlib.sha256(), 0
        with path.open("w", encoding="ascii") as file:
            for place, document in reader.with_places():
                spans = [{key: entity[key] for key in ("start", "end", "label")} for entity in document["entities"]]
                content = json.dumps({"text": document["text"], "entities": spans})
                file.write(f"[{json.dumps(place)}, {content}]\n")
                digest.update(content.encode())
                entities += len(spans)
        reader.refuse_suspect_offsets()
        if not entities:
            raise InputError(f"{reader.name} holds no entities, so there is nothing to learn or to score.")
        self.digest = digest.hexdigest()

    def with_places(self) -> Iterator[Any]:
        with self._path.open(encoding="ascii") as file:
            yield from map(json.loads, file)

    def __iter__(self) -> Iterator[Document]:
        return (document for _, document in self.with_places())

    def windows(self, tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig) -> Dataset:
        """The documents' windows, mapped into memory from a file."""
        encode, path = DocumentEncoder(tokenizer, config, warn=False), str(self._path.with_suffix(".arrow"))
        with pyarrow.ipc.new_stream(path, _WINDOWS) as writer:
            for block in blocks(self):
                columns = encode({name: [document[name] for document in block] for name in ("text", "entities")})
                lists = {name: [array.tolist() for array in column] for name, column in columns.items()}
                writer.write_table(pyarrow.table(lists, _WINDOWS))
        return Dataset.from_file(path)
