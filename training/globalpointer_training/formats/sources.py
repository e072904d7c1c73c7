"""From whatever the user names to its records. The reader of texts and the reader of documents both start here."""

import logging
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..core.document import Document
from ..core.errors import InputError
from .annotations import brat, label_files
from .containers import frames, hub
from .containers.files import STDIN, name_of, open_file
from .containers.merchant import with_structured_texts
from .containers.rows import Rows, from_objects
from .context import Context
from .options import ReadingOptions
from .records import BadRecord, Notes, Placed, Record, Task, summarise
from .registry import FORMATS, detect

logger = logging.getLogger(__name__)

_HUB_NAME = re.compile(r"([\w.-]+/)?[\w.-]+(@[\w./-]+)?")
_DATA_SUFFIXES = (".txt", ".gz", ".train", ".dev", ".test", *(suffix for each in FORMATS for suffix in each.suffixes))
_NOT_DATA = re.compile(r"\..*|~\$.*|licen[cs]e.*|readme.*|.*\.(md|py|conf)", re.I)
# As whole words, or as corpora glue them on: "training", "testa", "devset", "wnut17train".
_SPLIT_NAMES = re.compile(r"(?<![a-z])(train|validation|valid|dev|test)(?:ing|elopment|el|set|data|[ab])?(?![a-z])")
_SKIPPED = "bad records were skipped"
_BAD_RECORDS_SHOWN = 10


class Reader:
    """Streams the documents of a source. A subclass says what it makes of rows and of records.

    Args:
        default_splits: The splits to try if `split` is not given.
    """

    def __init__(
        self, source: Any, options: ReadingOptions | None = None, default_splits: Sequence[str] = ("train",)
    ) -> None:
        self.source, self.name, self.default_splits = source, name_of(source), default_splits
        self.options = options or ReadingOptions()
        self.context = self._new_context()
        self._announced: set[str] = set()

    @property
    def notes(self) -> Notes:
        return self.context.notes

    @property
    def interpretation(self) -> str:
        """What was taken for the text, the labels and the breaks between documents, so far."""
        return self.context.interpretation

    def __iter__(self) -> Iterator[Document]:
        document = None
        for _, document in self.with_places():
            yield document
        if document is None:
            logger.warning(f"{self.name} is empty: it holds no documents.")

    def with_places(self) -> Iterator[tuple[str, Document]]:
        """Documents and where each stands in the source."""
        self.context = self._new_context()
        yield from self._documents(self._good(self._records(self.source)))
        if self.notes:
            logger.warning(f"{self.name}: {summarise(self.notes)}.")

    def _new_context(self) -> Context:
        return Context(self.options)

    def _from_rows(self, rows: Rows) -> Iterator[Placed]:
        raise NotImplementedError

    def _documents(self, records: Iterator[tuple[str, Record]]) -> Iterator[tuple[str, Document]]:
        raise NotImplementedError

    def _good(self, items: Iterator[Placed]) -> Iterator[Placed]:
        for place, item in items:
            if not isinstance(item, BadRecord):
                yield place, item
            elif not self.options.skip_bad:
                raise InputError(f"{place}: {item}.")
            else:
                self.notes[_SKIPPED] += 1
                if self.notes[_SKIPPED] <= _BAD_RECORDS_SHOWN:
                    logger.warning(f"Skipped {place}: {item}.")

    def _records(self, source: Any) -> Iterator[Placed]:
        if frames.is_frame(source):
            return self._from_rows(with_structured_texts(frames.read(source, self.context)))
        if not isinstance(source, str | os.PathLike):
            return self._data_set(source)
        if source != STDIN and os.path.isdir(source):
            return self._data_set(hub.load(str(source), self.options)) if hub.is_saved(source) else self._folder(source)
        if source == STDIN or os.path.exists(source):
            return self._file(source)
        is_name = isinstance(source, str) and _HUB_NAME.fullmatch(source)
        if not is_name or str(source).partition("@")[0].lower().endswith(_DATA_SUFFIXES):
            raise InputError(f"{source}: no such file or folder.")
        return self._data_set(hub.load(str(source), self.options))

    def _file(self, path: Any) -> Iterator[Placed]:
        with open_file(path, self.context) as file:
            chosen, is_guess = detect(file)
            if is_guess and chosen.name not in self._announced:
                self._announced.add(chosen.name)
                logger.info(f"{file.name} is read as {chosen.name!r}, judging by its content. --format names another.")
            found = chosen.read(file)
            yield from self._from_rows(with_structured_texts(found)) if isinstance(found, Rows) else found

    def _data_set(self, data: Any) -> Iterator[Placed]:
        name = self.name
        if isinstance(data, Mapping):
            split = self._choose_split(data, name)
            data, name = data[split], f"{name} ({split})"
        self.context.took(document="a row")
        placed = ((f"{name}, row {number}", row) for number, row in enumerate(hub.plain_rows(data), 1))
        return self._from_rows(with_structured_texts(from_objects(name, placed, self.context)))

    def _folder(self, folder: Any) -> Iterator[Placed]:
        members = sorted(path for path in Path(folder).iterdir() if not _NOT_DATA.fullmatch(path.name))
        members = [path for path in members if label_files.is_label_file(path, self.context)] or members
        splits: dict[str, list[Path]] = {}
        for path in members:
            if named := _SPLIT_NAMES.findall(re.sub("(?<=[a-z])(?=[A-Z])", " ", path.name).lower()):
                splits.setdefault(named[-1], []).append(path)
        if splits and not any(path.suffix == ".ann" for path in members):
            if unsplit := len(members) - sum(map(len, splits.values())):
                self.notes["files that belong to no split were left out"] += unsplit
            members = splits[self._choose_split(splits, str(folder))]
        elif any(Path(folder).rglob("[!.]*.ann")):
            yield from brat.read_folder(Path(folder), self.context)
            return
        if not members:
            raise InputError(f"{folder} holds no data files.")
        for path in members:
            for place, record in self._records(path):
                self.context.has_fixed_columns = False
                yield place, _of_member(record) if len(members) > 1 else record

    def _choose_split(self, splits: Collection[str], name: str) -> str:
        only = splits if len(splits) == 1 else ()
        wanted = [self.options.split] if self.options.split else [*self.default_splits, *only]
        chosen = next((split for split in wanted if split in splits), None)
        if chosen is None:
            raise InputError(f"{name} has the splits {', '.join(map(str, splits))}. Choose one with --split.")
        if not self.options.split and len(splits) > 1:
            self.notes[f"of {len(splits)} splits was read, {chosen!r}; --split chooses another"] = 1
        return chosen


def _of_member(record: Record | BadRecord) -> Record | BadRecord:
    """doccano exports every text in each member's file, with that member's labels."""
    if isinstance(record, BadRecord) or not record.is_doccano or "id" not in record.extras:
        return record
    return record._replace(task=Task(repr((record.extras["id"], record.text)), (len(record.spans),)))
