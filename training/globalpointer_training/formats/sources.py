"""From whatever the user names to the reader that takes it."""

import os
import re
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from ..core.errors import InputError
from . import annotations as schemas
from . import text_files
from .annotations import blocks as line_formats
from .annotations import brat, docbin, label_files
from .containers import excel, frames
from .containers.files import STDIN, TextFile, decoded, open_bytes, suffix_of
from .context import Context
from .records import Entry, Record, Task

FORMATS = (*schemas.SCHEMAS, "columns", "table", "brat", *line_formats.FORMATS, "inline", "rasa", "text")

_HUB_NAME = re.compile(r"([\w.-]+/)?[\w.-]+(@[\w./-]+)?")
_DATA_SUFFIX = re.compile(
    r".*\.(json\w*|txt|[ct]sv|conll\w*|iob2?|bio|bmes|ann|parquet|xlsx|ya?ml|gz|spacy|train|dev|test)", re.I
)
_NOT_DATA = re.compile(r"\..*|~\$.*|licen[cs]e.*|readme.*|.*\.(md|py|conf)", re.I)
# As whole words, or as corpora glue them on: "training", "testa", "devset", "wnut17train".
_SPLIT_NAMES = re.compile(r"(?<![a-z])(train|validation|valid|dev|test)(?:ing|elopment|el|set|data|[ab])?(?![a-z])")
_MAX_COPIED_BYTES = 2**31


def name_of(source: Any) -> str:
    if isinstance(source, str | os.PathLike):
        return "standard input" if source == STDIN else os.fspath(source)
    return "the data set"


@dataclass
class Opener:
    context: Context
    default_splits: Sequence[str]
    needs_tags: bool  # Otherwise a file in no known format holds one text a line.

    def __post_init__(self) -> None:
        self.options, self.notes = self.context.options, self.context.notes

    def entries(self, source: Any) -> Iterator[Entry]:
        if not isinstance(source, str | os.PathLike):
            return self._data_set(source, name_of(source))
        path = Path(source)
        if source == STDIN:
            return self._file(STDIN)
        if not path.exists():
            if (
                not isinstance(source, str)
                or not _HUB_NAME.fullmatch(source)
                or _DATA_SUFFIX.fullmatch(source.partition("@")[0])
            ):
                raise InputError(f"{source}: no such file or folder.")
            return self._named_data_set(source)
        if path.is_dir():
            return self._folder(path)
        if self.options.format in (None, "brat") and brat.annotation_files(path):
            return brat.entries(path, self.context)
        if path.suffix.lower() == ".spacy":
            return docbin.entries(path, self.context)
        if self.options.format is None and label_files.is_label_file(path):
            return label_files.entries(path, self.context)
        return self._file(path)

    def _named_data_set(self, name: str) -> Iterator[Entry]:
        from .containers import hub  # It takes seconds to import, so the other formats do without it.

        return self._data_set(hub.load(name, self.options.subset, self.options.revision), name)

    def _data_set(self, data: Any, name: str) -> Iterator[Entry]:
        if frames.is_frame(data):
            return frames.entries(data, name, self.context)
        if isinstance(data, Mapping):
            split = self._choose_split(data, name)
            data, name = data[split], f"{name} ({split})"
        if (datasets := sys.modules.get("datasets")) and isinstance(data, datasets.Dataset | datasets.IterableDataset):
            from .containers import hub

            data = hub.rows(data)
        self.context.took(document="a row")
        return schemas.entries(
            ((f"{name}, row {number}", row) for number, row in enumerate(data, 1)), name, self.context
        )

    def _folder(self, folder: Path) -> Iterator[Entry]:
        if (folder / "dataset_dict.json").exists() or (folder / "state.json").exists():
            yield from self._named_data_set(str(folder))
            return
        members = sorted(path for path in folder.iterdir() if not _NOT_DATA.fullmatch(path.name))
        members = list(filter(label_files.is_label_file, members)) or members
        splits: dict[str, list[Path]] = {}
        for path in members:
            if named := _SPLIT_NAMES.findall(re.sub("(?<=[a-z])(?=[A-Z])", " ", path.name).lower()):
                splits.setdefault(named[-1], []).append(path)
        is_split = bool(splits) and not any(path.suffix == ".ann" for path in members)
        if not is_split and brat.annotation_files(folder):
            yield from brat.entries(folder, self.context)
        elif not members:
            raise InputError(f"{folder} holds no data files.")
        else:
            chosen = splits[self._choose_split(splits, str(folder))] if is_split else members
            if unsplit := len(members) - sum(map(len, splits.values())) if is_split else 0:
                self.notes["files that belong to no split were left out"] += unsplit
            for path in chosen:
                for place, parse in self.entries(path):
                    self.context.has_fixed_columns = False
                    yield Entry(place, partial(_of_member, parse) if len(chosen) > 1 else parse)

    def _choose_split(self, splits: Collection[str], name: str) -> str:
        wanted = (
            [self.options.split]
            if self.options.split
            else [*self.default_splits, *(splits if len(splits) == 1 else [])]
        )
        chosen = next((split for split in wanted if split in splits), None)
        if chosen is None:
            raise InputError(f"{name} has the splits {', '.join(map(str, splits))}. Choose one with --split.")
        if not self.options.split and len(splits) > 1:
            self.notes[f"of {len(splits)} splits was read, {chosen!r}; --split chooses another"] = 1
        return chosen

    def _file(self, path: str | Path) -> Iterator[Entry]:
        name, suffix = name_of(path), suffix_of(path)
        with open_bytes(path) as stream:
            start = stream.peek(8)
            if suffix == ".parquet" or start.startswith(b"PAR1\x15"):
                from .containers import parquet

                with _seekable(stream, name) as file:
                    yield from parquet.entries(file, name, self.context)
            elif start and (suffix == ".xlsx" or (start.startswith(b"PK\x03\x04") and suffix != ".zip")):
                with _seekable(stream, name) as file:
                    yield from excel.entries(file, name, self.context)
            else:
                with decoded(stream) as text:
                    yield from text_files.entries(TextFile(text, name), self.context, self.needs_tags)


def _of_member(parse: Any) -> Record:
    """doccano exports every text in each member's file, with that member's labels."""
    record = parse()
    if not record.is_doccano or "id" not in record.extras:
        return record
    return record._replace(task=Task(repr((record.extras["id"], record.text)), (len(record.spans),)))


@contextmanager
def _seekable(stream: Any, name: str) -> Iterator[IO[bytes]]:
    """These formats have their index at the end, so a pipe or a gzipped file is copied first."""
    if hasattr(stream, "raw") and stream.seekable():
        yield stream
        return
    with TemporaryFile() as copy:
        while block := stream.read(1 << 20):
            if copy.write(block) and copy.tell() > _MAX_COPIED_BYTES:
                raise InputError(f"{name} is larger than the limit of 2 GiB for a pipe or gzip. Pass the plain file.")
        yield copy
