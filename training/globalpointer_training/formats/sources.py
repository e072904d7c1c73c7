"""From whatever the user names to the reader that takes it."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from . import brat, columns, docbin, json_files, schemas, table
from .layout import SAMPLE_LINES, find_layout
from .lines import NOT_UTF8, STDIN, TextFile, open_text, require_utf8
from .records import BadRecord, Entry, Notes, Record

FORMATS = (*schemas.SCHEMAS, "columns", "table", "brat", "text")

_HUB_NAME = re.compile(r"([\w.-]+/)?[\w.-]+(@[\w./-]+)?")
_DATA_SUFFIX = re.compile(r".*\.(json\w*|txt|[ct]sv|conll\w*|iob2?|bio|bmes|ann|parquet|spacy|train|dev|test)", re.I)
_NOT_DATA = re.compile(r"\..*|licen[cs]e.*|readme.*|.*\.(md|py|conf)", re.I)
# As whole words, or as corpora glue them on: "training", "testa", "devset", "wnut17train".
_SPLIT_NAMES = re.compile(r"(?<![a-z])(train|validation|valid|dev|test)(?:ing|elopment|el|set|data|[ab])?(?![a-z])")


def name_of(source: Any) -> str:
    if isinstance(source, str | os.PathLike):
        return "standard input" if source == STDIN else os.fspath(source)
    return "the data set"


@dataclass
class Opener:
    options: Any  # ReadingOptions
    default_splits: Sequence[str]
    needs_tags: bool  # Otherwise a file in no known format holds one text a line.
    notes: Notes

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
            return brat.entries(path, self.notes)
        if path.suffix.lower() == ".spacy":
            return docbin.entries(path, self.notes)
        if path.suffix.lower() == ".parquet":
            from . import hub  # It takes seconds to import, so the other formats do without it.

            return hub.parquet_entries(path, self._parser())
        return self._file(path)

    def _parser(self) -> Callable[[Any], Record]:
        return partial(
            schemas.parse,
            schema=self.options.format if self.options.format in schemas.SCHEMAS else None,
            notes=self.notes,
        )

    def _named_data_set(self, name: str) -> Iterator[Entry]:
        from . import hub

        return self._data_set(hub.load(name, self.options.subset, self.options.revision), name)

    def _data_set(self, data: Any, name: str) -> Iterator[Entry]:
        from . import hub

        if isinstance(data, Mapping):
            split = self._choose_split(data, name)
            data, name = data[split], f"{name} ({split})"
        return hub.entries(data, name, self._parser())

    def _folder(self, folder: Path) -> Iterator[Entry]:
        if (folder / "dataset_dict.json").exists() or (folder / "state.json").exists():
            yield from self._named_data_set(str(folder))
            return
        members = sorted(path for path in folder.iterdir() if not _NOT_DATA.fullmatch(path.name))
        splits: dict[str, list[Path]] = {}
        for path in members:
            if named := _SPLIT_NAMES.findall(re.sub("(?<=[a-z])(?=[A-Z])", " ", path.name).lower()):
                splits.setdefault(named[-1], []).append(path)
        is_split = bool(splits) and not any(path.suffix == ".ann" for path in members)
        if not is_split and brat.annotation_files(folder):
            yield from brat.entries(folder, self.notes)
        elif not members:
            raise InputError(f"{folder} holds no data files.")
        else:
            chosen = splits[self._choose_split(splits, str(folder))] if is_split else members
            if unsplit := len(members) - sum(map(len, splits.values())) if is_split else 0:
                self.notes["files that belong to no split were left out"] += unsplit
            for path in chosen:
                yield from self.entries(path)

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
        with open_text(path) as stream:
            file = TextFile(stream, name_of(path))
            start = "".join(line.text[:100] for line in file.peek(1))
            if start.startswith(("\udcff\udcfe", "\udcfe\udcff", "\x1f\udc8b", "PK\x03\x04")) or start.count("\0") > 1:
                raise InputError(f"{file.name} {NOT_UTF8}.")
            yield from self._text_entries(file)

    def _text_entries(self, file: TextFile) -> Iterator[Entry]:
        if self.options.format == "text":
            return _plain_lines(file)
        if (
            self.options.format != "table"
            and self.options.format != "columns"
            and (self.options.format or json_files.looks_like_json(file))
        ):
            return json_files.entries(file, self._parser())
        sample = file.peek(SAMPLE_LINES)
        if not any(text.strip() for _, text in sample) and self.needs_tags:
            return iter(())
        header = table.find_header(file) if self.options.format == "table" or table.is_table(file) else None
        layout = (
            None
            if self.options.format == "table"
            else find_layout(sample, self.needs_tags or self.options.format == "columns")
        )
        # Both kinds of table may call their columns "text" and "label", but only words have tags.
        if layout and (
            not header or layout.prefixed or layout.sentence is not None or self.options.format == "columns"
        ):
            return columns.entries(file, layout, self.notes)
        if header:
            return table.entries(file, header, self._parser())
        if not self.needs_tags and not self.options.format and not table.is_table(file):
            return _plain_lines(file)
        for number, text in sample:
            try:
                require_utf8(text)
            except BadRecord as error:
                raise InputError(f"{file.place(number)}: {error}.") from None
        raise InputError(
            f"{file.name} is in no known format: it is not JSON, has no column of tags such as B-PER and O, and is no "
            'table with a "text" column. For one text a line with no entities, pass --format text.'
        )


def _plain_lines(file: TextFile) -> Iterator[Entry]:
    return (Entry(file.place(number), partial(_plain_record, text)) for number, text in file)


def _plain_record(text: str) -> Record:
    return Record(require_utf8(text), [])
