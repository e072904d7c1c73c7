"""Documents on disk, so that data larger than memory, or from a pipe, can be read many times."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ...core.document import Document
from ...core.errors import InputError

Sourced = tuple[int, str, Document]  # With the number of its reader, and its place there.


class Spool:
    """The documents of some readers, copied to a file. `digest` tells whether two runs have the same data."""

    def __init__(self, readers: Sequence[Any], path: Path) -> None:
        self._path, self.readers = path, readers
        self.name = ", ".join(reader.name for reader in readers)
        self.types: list[set[str]] = [set() for _ in readers]  # Those that each has entities of.
        self._write(self._read())
        self.interpretations = [f"{reader.name}: {reader.interpretation}" for reader in readers]

    def _read(self) -> Iterator[Sourced]:
        for number, reader in enumerate(self.readers):
            for place, document in reader.with_places():
                self.types[number].update(entity["label"] for entity in document["entities"])
                yield number, place, document

    def _write(self, documents: Iterable[Sourced]) -> None:
        self.count = self.incomplete = 0
        digest, draft = hashlib.sha256(), self._path.with_suffix(".new")
        with draft.open("w", encoding="ascii") as file:
            for number, place, document in documents:
                content = json.dumps(document, default=str)  # Data sets may hold dates.
                file.write(f"[{number}, {json.dumps(place)}, {content}]\n")
                digest.update(content.encode())
                self.count += 1
                self.incomplete += bool(document.get("incomplete"))
        draft.replace(self._path)
        self.digest = digest.hexdigest()

    def revise(self, change: Callable[[int, Document], Document | None]) -> None:
        """Replace each document by what `change` makes of it and its reader's number. `None` leaves it out."""
        changed = ((number, place, change(number, document)) for number, place, document in self.with_sources())
        self._write((number, place, document) for number, place, document in changed if document is not None)

    def with_sources(self) -> Iterator[Sourced]:
        with self._path.open(encoding="ascii") as file:
            yield from map(json.loads, file)

    def with_places(self) -> Iterator[tuple[str, Document]]:
        return ((place, document) for _, place, document in self.with_sources())

    def __iter__(self) -> Iterator[Document]:
        return (document for _, document in self.with_places())


def labelled_spool(readers: Sequence[Any], path: Path, types_per_file: bool) -> Spool:
    """With `types_per_file`, a document with no `annotated_labels` was labelled only for its reader's types."""
    spool = Spool(readers, path)
    for reader in readers:
        reader.refuse_suspect_offsets()
    if types_per_file:
        spool.revise(lambda number, document: labelled_for(document, spool.types[number]))
    return spool


def held_out_spool(readers: Sequence[Any], scratch: Path, types_per_file: bool) -> Spool | None:
    return with_entities(labelled_spool(readers, scratch / "eval", types_per_file)) if readers else None


def with_entities(spool: Spool) -> Spool:
    if not any(spool.types):
        raise InputError(f"{spool.name} holds no entities, so there is nothing to learn or to score.")
    return spool


def labelled_for(document: Document, types: Iterable[str]) -> Document:
    """A document that says which types it was labelled for stays as it is."""
    is_stated = document.get("annotated_labels") is not None
    return document if is_stated else document | {"annotated_labels": sorted(types)}
