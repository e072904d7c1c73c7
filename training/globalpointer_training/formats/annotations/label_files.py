"""One file of labels for the text files beside it, as Azure's and Amazon Comprehend's custom NER take them."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..containers import delimited
from ..containers.files import File, open_file, read_whole, require_decoded
from ..context import Context
from ..records import BadRecord, Mention, Placed, Record, attempt, in_format

_AZURE = re.compile(r'(?s)\W*\{.{0,4000}"(projectFileVersion|stringIndexType|projectKind)"\s*:')
_COMPREHEND = re.compile(r"(?i)\W*file\W+(line\W+)?begin offset\W+end offset\W+type")


def is_azure(file: File) -> bool:
    return _AZURE.match(file.start) is not None


def is_comprehend(file: File) -> bool:
    return _COMPREHEND.match(file.start) is not None


def is_label_file(path: Path, context: Context) -> bool:
    if path.suffix.lower() not in (".json", ".csv") or not path.is_file():
        return False
    with open_file(path, context) as file:
        return is_azure(file) or is_comprehend(file)


def _beside(labels: Path, name: str) -> Path:
    path = (labels.parent / name).resolve()
    if not path.is_relative_to(labels.parent.resolve()) or not path.is_file():
        raise BadRecord(f"names the text {name!r:.200}, which is no file in its folder")
    return path


def read_azure(file: File) -> Iterator[Placed]:
    context, split = file.context, file.context.options.split
    context.took(text="in the files that the labels name", labels=f"the offsets in {file.path.name}", document="a file")

    def parse(item: dict[str, Any], unit: str) -> Record:
        labels = [label for region in item.get("entities") or [] for label in region["labels"]]
        spans = [Mention(each["offset"], each["offset"] + each["length"], each["category"]) for each in labels]
        extras = {"id": item["location"]} | {key: item[key] for key in ("language", "dataset") if key in item}
        return Record(read_whole(_beside(file.path, item["location"]), context), spans, extras, unit=unit)

    with in_format("azure"):
        project = json.loads(file.read_whole())
        unit = "utf-16" if project.get("stringIndexType", "Utf16CodeUnit") == "Utf16CodeUnit" else "characters"
        for number, item in enumerate(project["assets"]["documents"], 1):
            if not split or item.get("dataset", split).lower() == split.lower():
                yield f"{file.name}, document {number}", attempt(parse, item, unit)


def read_comprehend(file: File) -> Iterator[Placed]:
    """With a column "Line", which counts from 0, each line is a document. Without it, each file is one."""
    context, files = file.context, dict[str, dict[int, list[Mention]]]()
    with in_format("comprehend"):
        header, *table = ([cell.strip() for cell in row] for _, row in delimited.cells(file))
        for number, cells in enumerate(table, 2):
            if (row := dict(zip(map(str.title, header), cells, strict=False))).get("File"):
                line, start, end = (_number(row, key, number) for key in ("Line", "Begin Offset", "End Offset"))
                files.setdefault(row["File"], {}).setdefault(line, []).append(Mention(start, end, row["Type"]))
    has_lines = "Line" in map(str.title, header)
    context.took(text="in the files that the labels name", labels=f"the offsets in {file.path.name}")
    context.took(document="a line" if has_lines else "a file")
    if unnamed := sum(path.name not in files for path in file.path.parent.glob("*.txt")):
        context.notes[".txt files that the labels do not name were left out"] += unnamed
    for name, spans in files.items():
        with open_file(_beside(file.path, name), context) as texts:
            for number, text in texts if has_lines else [(1, texts.read_whole())]:
                if text.strip() or number - 1 in spans:
                    yield texts.place(number), attempt(_record, text, spans.pop(number - 1, []))
        if spans:
            raise BadRecord(f"has labels for line {min(spans)} of {name}, which has no such line (they count from 0)")


def _number(row: dict[str, str], column: str, line: int) -> int:
    """A spreadsheet may have written 7 as 7.0."""
    if match := re.fullmatch(r"(\d+)(?:[.,]0+)?", cell := row.get(column, "0")):
        return int(match[1])
    raise BadRecord(f"line {line} has {cell!r:.80} under {column!r}, which is not a whole number")


def _record(text: str, spans: list[Mention]) -> Record:
    return Record(require_decoded(text), spans)
