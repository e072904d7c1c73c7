"""Documents on disk, so that data larger than memory, or from a pipe, can be read many times."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..core.document import Document
from ..core.errors import InputError
from ..formats.documents import DocumentReader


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
