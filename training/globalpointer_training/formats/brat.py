"""brat's standoff format: each text in a .txt file, with its annotations in a .ann file beside it."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .lines import TOO_LONG, open_text, require_utf8
from .records import DISCONTINUOUS, MAX_RECORD_CHARACTERS, NOT_SPANS, BadRecord, Entry, Mention, Notes, Record, squeeze

_TEXT_BOUND = re.compile(r"T\S*\s+(\S+) +(\d+ +\d+(?:;\d+ +\d+)*)(?:\s(.*))?")
_OTHER_ANNOTATION = re.compile(r"([REAMN#]\w*|\*)\s")


def annotation_files(path: Path) -> list[Path]:
    if path.is_dir():
        return sorted(file for file in path.rglob("*.ann") if not file.name.startswith("."))
    return [path.with_suffix(".ann")] if path.suffix in (".ann", ".txt") and path.with_suffix(".ann").exists() else []


def entries(path: Path, notes: Notes) -> Iterator[Entry]:
    folder = path if path.is_dir() else path.parent
    for file in annotation_files(path):
        yield Entry(str(file), partial(_record, file, file.relative_to(folder).with_suffix("").as_posix(), notes))
    if path.is_dir() and (alone := sum(not file.with_suffix(".ann").exists() for file in path.rglob("*.txt"))):
        notes[".txt files with no .ann file were left out"] += alone


def _record(file: Path, name: str, notes: Notes) -> Record:
    if not file.with_suffix(".txt").is_file():
        raise BadRecord(f"has no {file.with_suffix('.txt').name} beside it")
    spans = []
    for number, line in enumerate(re.split("\r\n|\r|\n", _read(file, "utf-8-sig")), 1):
        if match := _TEXT_BOUND.fullmatch(line):
            offsets = [int(offset) for offset in re.split("[; ]+", match[2])]
            if len(offsets) == 2:
                spans.append(Mention(offsets[0], offsets[1], match[1], match[3]))
            else:
                notes[DISCONTINUOUS] += 1
        elif _OTHER_ANNOTATION.match(line):
            notes[NOT_SPANS] += 1
        elif re.match(r"\W*[Tt]\d+\W", line):
            raise BadRecord(f"line {number} is no brat annotation: {line!r:.80}")
        elif spans and spans[-1].quote and len(spans[-1].quote) < spans[-1].end - spans[-1].start:
            spans[-1] = spans[-1]._replace(quote=f"{spans[-1].quote}\n{line}")  # The entity holds a line break.
        elif line.strip():
            notes["stray lines in .ann files were left out"] += 1
    return Record(_as_annotated(_read(file.with_suffix(".txt"), "utf-8"), spans), spans, {"id": name})


def _as_annotated(text: str, spans: list[Mention]) -> str:
    """An editor or git may have added a byte-order mark or CRLF since, which shifts offsets. The quotes tell."""
    plain = text.removeprefix("\ufeff")
    for version in (plain, text, plain.replace("\r\n", "\n")):
        if all(squeeze(version[span.start : span.end]) == squeeze(span.quote) for span in spans if span.quote):
            return version
    return plain


def _read(file: Path, encoding: str) -> str:
    with open_text(file, encoding) as stream:
        text = stream.read(MAX_RECORD_CHARACTERS + 1)
    try:
        if len(text) > MAX_RECORD_CHARACTERS:
            raise BadRecord(TOO_LONG)
        return require_utf8(text)
    except BadRecord as error:
        raise BadRecord(f"{file.name} {error}") from None
