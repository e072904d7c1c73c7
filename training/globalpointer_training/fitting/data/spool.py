"""Documents on disk, so that data larger than memory, or from a pipe, can be read many times."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ...core.document import Document
from ...core.errors import InputError

Sourced = tuple[int, str, Document]  # With the number of its reader, and its place there.
Step = Callable[[int, Document], Document | None]  # It gets the reader's number too. `None` leaves a document out.


@dataclass(frozen=True)
class Spool:
    """A file of documents that is written once, and the steps that each goes through whenever it is read."""

    path: Path
    readers: Sequence[Any] = ()
    types: Sequence[set[str]] = ()  # Those that each reader has entities of.
    steps: tuple[Step, ...] = ()

    @classmethod
    def read(cls, readers: Sequence[Any], path: Path) -> "Spool":
        types: list[set[str]] = [set() for _ in readers]

        def documents() -> Iterator[Sourced]:
            for number, reader in enumerate(readers):
                for place, document in reader.with_places():
                    types[number].update(types_in(document))
                    yield number, place, document

        return cls(_written(documents(), path), readers, types)

    @classmethod
    def of(cls, documents: Iterable[Document], path: Path) -> "Spool":
        return cls(_written(((0, "", document) for document in documents), path))

    def map(self, step: Step) -> "Spool":
        return replace(self, steps=(*self.steps, step))

    def filter(self, is_wanted: Callable[[int, Document], Any]) -> "Spool":
        return self.map(lambda number, document: document if is_wanted(number, document) else None)

    @property
    def name(self) -> str:
        return ", ".join(reader.name for reader in self.readers)

    @cached_property
    def count(self) -> int:
        return sum(1 for _ in self)

    @cached_property
    def digest(self) -> str:
        """It tells whether two runs have the same data."""
        digest = hashlib.sha256()
        for document in self:
            digest.update(json.dumps(document).encode())
        return digest.hexdigest()

    def with_sources(self) -> Iterator[Sourced]:
        with self.path.open(encoding="ascii") as file:
            for number, place, document in map(json.loads, file):
                for step in self.steps:
                    if (document := step(number, document)) is None:
                        break
                else:
                    yield number, place, document

    def with_places(self) -> Iterator[tuple[str, Document]]:
        return ((place, document) for _, place, document in self.with_sources())

    def __iter__(self) -> Iterator[Document]:
        return (document for _, _, document in self.with_sources())


def _written(documents: Iterable[Sourced], path: Path) -> Path:
    with path.open("w", encoding="ascii") as file:
        file.writelines(json.dumps(each, default=str) + "\n" for each in documents)  # Data sets may hold dates.
    return path


def labelled_spool(readers: Sequence[Any], path: Path, types_per_file: bool = False) -> Spool:
    """With `types_per_file`, a document with no `annotated_labels` was labelled only for its reader's types."""
    spool = Spool.read(readers, path)
    for reader in readers:
        reader.refuse_suspect_offsets()
    return spool.map(lambda number, document: labelled_for(document, spool.types[number])) if types_per_file else spool


def held_out_spool(readers: Sequence[Any], scratch: Path, types_per_file: bool) -> Spool | None:
    return with_entities(labelled_spool(readers, scratch / "eval", types_per_file)) if readers else None


def with_entities(spool: Spool) -> Spool:
    if not any(spool.types):
        raise InputError(f"{spool.name} holds no entities, so there is nothing to learn or to score.")
    return spool


def types_in(document: Document) -> set[str]:
    return {entity["label"] for entity in document["entities"]}


def labelled_for(document: Document, types: Iterable[str]) -> Document:
    """For these types and those of its own entities. One that says which types it was labelled for stays as it is."""
    is_stated = document.get("annotated_labels") is not None
    return document if is_stated else document | {"annotated_labels": sorted(types_in(document).union(types))}
