"""One file of labels for the text files beside it, as Azure's and Amazon Comprehend's custom NER take them."""

import csv
import io
import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ..containers.delimited import find_dialect
from ..containers.files import TextFile, open_text, read_whole, require_utf8
from ..context import Context
from ..records import BadRecord, Entry, Mention, Record

_AZURE = re.compile(rb'(?s)\W*\{.*"(projectFileVersion|stringIndexType|projectKind)"\s*:')
_COMPREHEND = re.compile(rb"(?i)\W*file\W+(line\W+)?begin offset\W+end offset\W+type")


def is_label_file(path: Path) -> bool:
    if path.suffix.lower() not in (".json", ".csv") or not path.is_file():
        return False
    with path.open("rb") as file:
        return (_AZURE if path.suffix.lower() == ".json" else _COMPREHEND).match(file.read(4096)) is not None


def entries(path: Path, context: Context) -> Iterator[Entry]:
    context.took(text="in the files that the labels name", labels=f"the offsets in {path.name}")
    try:
        yield from (_azure if path.suffix.lower() == ".json" else _comprehend)(path, context)
    except BadRecord as error:
        raise InputError(f"{path}: {error}.") from None
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError, csv.Error) as error:
        raise InputError(f"{path} is not a valid file of labels for Azure or Comprehend: {error!r:.200}.") from None


def _beside(labels: Path, name: str) -> Path:
    path = (labels.parent / name).resolve()
    if not path.is_relative_to(labels.parent.resolve()) or not path.is_file():
        raise BadRecord(f"names the text {name!r:.200}, which is no file in its folder")
    return path


def _azure(path: Path, context: Context) -> Iterator[Entry]:
    project, split = json.loads(read_whole(path)), context.options.split
    unit = "utf-16" if project.get("stringIndexType", "Utf16CodeUnit") == "Utf16CodeUnit" else "characters"
    context.took(document="a file")

    def parse(name: str, spans: list[Mention], extras: dict[str, Any]) -> Record:
        return Record(read_whole(_beside(path, name)), spans, {"id": name} | extras, unit=unit)

    for number, item in enumerate(project["assets"]["documents"], 1):
        labels = [label for region in item.get("entities") or [] for label in region["labels"]]
        spans = [Mention(each["offset"], each["offset"] + each["length"], each["category"]) for each in labels]
        extras = {key: item[key] for key in ("language", "dataset") if key in item}
        if not split or item.get("dataset", split).lower() == split.lower():
            yield Entry(f"{path}, document {number}", partial(parse, item["location"], spans, extras))


def _comprehend(path: Path, context: Context) -> Iterator[Entry]:
    """With a column "Line", which counts from 0, each line is a document. Without it, each file is one."""
    with open_text(path) as stream:
        separator = find_dialect(TextFile(stream, str(path)), "file").separator
    table = io.StringIO(read_whole(path), newline="")
    rows = csv.DictReader(table, restval="", delimiter=separator, skipinitialspace=True)
    rows.fieldnames = [name.strip().lower() for name in rows.fieldnames or []]
    files: dict[str, dict[int, list[Mention]]] = {}
    for row in rows:
        if row["file"].strip():
            line, start, end = (_number(row, key, rows.line_num) for key in ("line", "begin offset", "end offset"))
            files.setdefault(row["file"].strip(), {}).setdefault(line, []).append(Mention(start, end, row["type"]))
    context.took(document="a line" if "line" in rows.fieldnames else "a file")
    if unnamed := sum(file.name not in files for file in path.parent.glob("*.txt")):
        context.notes[".txt files that the labels do not name were left out"] += unnamed
    for name, spans in files.items():
        if "line" not in rows.fieldnames:
            yield Entry(str(path.parent / name), partial(_record, read_whole(_beside(path, name)), spans[0]))
            continue
        with open_text(_beside(path, name)) as stream:
            file = TextFile(stream, str(path.parent / name))
            for number, text in file:
                if text.strip() or number - 1 in spans:
                    yield Entry(file.place(number), partial(_record, text, spans.pop(number - 1, [])))
        if spans:
            raise BadRecord(f"has labels for line {min(spans)} of {name}, which has no such line (they count from 0)")


def _number(row: dict[str, str], column: str, line: int) -> int:
    """A spreadsheet may have written 7 as 7.0."""
    if match := re.fullmatch(r"\s*(\d+)(?:[.,]0+)?\s*", cell := row.get(column, "0")):
        return int(match[1])
    raise BadRecord(f"line {line} has {cell!r:.80} under {column.title()!r}, which is not a whole number")


def _record(text: str, spans: list[Mention]) -> Record:
    return Record(require_utf8(text), spans)
