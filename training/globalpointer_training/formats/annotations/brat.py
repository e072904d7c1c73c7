"""brat's standoff format: each text in a .txt file, with its annotations in a .ann file beside it."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from ..containers.files import File, read_whole
from ..context import Context
from ..records import DISCONTINUOUS, NOT_SPANS, Arrow, BadRecord, Mention, Placed, Record, attempt, squeeze

_TEXT_BOUND = re.compile(r"(T\S*)\s+(\S+) +(\d+ +\d+(?:;\d+ +\d+)*)(?:\s(.*))?")
_RELATION = re.compile(r"R\S*\s+(\S+) +(\S+?):(\S+) +(\S+?):(\S+)\s*")
_OTHER_ANNOTATION = re.compile(r"([REAMN#]\w*|\*)\s")


def fits(file: File) -> bool:
    return file.path.suffix in (".ann", ".txt") and file.path.with_suffix(".ann").exists()


def read(file: File) -> Iterator[Placed]:
    return _records([file.path.with_suffix(".ann")], file.path.parent, file.context)


def read_folder(folder: Path, context: Context) -> Iterator[Placed]:
    if alone := sum(not file.with_suffix(".ann").exists() for file in folder.rglob("*.txt")):
        context.notes[".txt files with no .ann file were left out"] += alone
    return _records(sorted(folder.rglob("[!.]*.ann")), folder, context)


def _records(files: list[Path], folder: Path, context: Context) -> Iterator[Placed]:
    context.took(text="a .txt file", labels="the offsets in its .ann file", document="such a pair")
    has_relations = any(re.search(rb"(?m)^R\d", file.read_bytes()) for file in files)
    return ((str(file), attempt(_record, file, folder, context, has_relations)) for file in files)


def _record(file: Path, folder: Path, context: Context, has_relations: bool) -> Record:
    name, notes = file.relative_to(folder).with_suffix("").as_posix(), context.notes
    if not file.with_suffix(".txt").is_file():
        raise BadRecord(f"has no {file.with_suffix('.txt').name} beside it")
    spans, gaps, arrows = list[Mention](), {}, []
    for number, line in enumerate(re.split("\r\n|\r|\n", read_whole(file, context)), 1):
        if match := _TEXT_BOUND.fullmatch(line):
            fragments = sorted([int(offset) for offset in pair.split()] for pair in match[3].split(";"))
            gaps[len(spans)] = [(before[1], after[0]) for before, after in pairwise(fragments)]
            spans.append(Mention(fragments[0][0], fragments[-1][1], match[2], match[4], key=match[1]))
        elif match := _RELATION.fullmatch(line):
            head, tail = match.group(5, 3) if match.group(2, 4) == ("Arg2", "Arg1") else match.group(3, 5)
            arrows.append(Arrow(head, tail, match[1]))
        elif _OTHER_ANNOTATION.match(line):
            notes[NOT_SPANS] += 1
        elif re.match(r"\W*[Tt]\d+\W", line):
            raise BadRecord(f"line {number} is no brat annotation: {line!r:.80}")
        elif spans and not gaps[len(spans) - 1] and 0 < len(spans[-1].quote or "") < spans[-1].end - spans[-1].start:
            spans[-1] = spans[-1]._replace(quote=f"{spans[-1].quote}\n{line}")  # The entity holds a line break.
        elif line.strip():
            notes["stray lines in .ann files were left out"] += 1
    text = _as_annotated(read_whole(file.with_suffix(".txt"), context), spans)
    whole = [span for index, span in enumerate(spans) if not gaps[index] or _is_only_wrapped(text, span, gaps[index])]
    if len(whole) < len(spans):
        notes[DISCONTINUOUS] += len(spans) - len(whole)
    return Record(text, whole, {"id": name}, arrows=arrows if arrows or has_relations else None)


def _is_only_wrapped(text: str, span: Mention, gaps: list[tuple[int, int]]) -> bool:
    """brat cuts an entity into fragments at each line break."""
    fits = not span.quote or squeeze(span.quote) == squeeze(text[span.start : span.end])
    return fits and all(text[start:end].isspace() and "\n" in text[start:end] for start, end in gaps)


def _as_annotated(text: str, spans: list[Mention]) -> str:
    """An editor or git may have added a byte-order mark or CRLF since, which shifts offsets. The quotes tell."""
    return max(
        (text, f"\ufeff{text}", text.replace("\r\n", "\n")),
        key=lambda version: sum(squeeze(version[s.start : s.end]) == squeeze(s.quote) for s in spans if s.quote),
    )
