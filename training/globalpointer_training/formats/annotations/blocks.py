"""Formats with a block of lines for each document: PubTator, WebAnno TSV, CoNLL-2012 and KMOU."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ...core.errors import InputError
from ..containers.files import File, require_decoded
from ..records import MAX_SENTENCE_LINES, NOT_SPANS, BadRecord, Mention, Notes, Placed, Record, attempt, in_format
from ..words import lay_out
from .markup import unmark

_PASSAGE = re.compile(r"([^|\t]+)\|[a-z]\|(.*)")
_WEBANNO_LABEL = re.compile(r"((?:\\.|[^\\|\[])+)(?:\[(\d+)\])?")
_WEBANNO_ESCAPES = {"t": "\t", "n": "\n", "r": "\r"}
_BRACKET = re.compile(r"\(([^()*]+)|\)")
_ENTITY_COLUMN = 10


def _pubtator(lines: list[str], notes: Notes, header: list[str]) -> Record:
    passages = [match for line in lines if (match := _PASSAGE.fullmatch(line))]
    spans = []
    for fields in (line.split("\t") for line in lines if not _PASSAGE.fullmatch(line)):
        if fields[0] != passages[0][1]:
            raise BadRecord(f"has a line of another article, {fields[0]!r:.40}")
        if fields[1].isdecimal():
            spans.append(Mention(int(fields[1]), int(fields[2]), fields[4], fields[3]))
        else:
            notes[NOT_SPANS] += 1
    return Record(" ".join(match[2] for match in passages if match[2]), spans, {"id": passages[0][1]})


def _webanno(lines: list[str], notes: Notes, header: list[str]) -> Record:
    """Offsets count UTF-16 units from the file's start. Spans of several words, or stacked ones, have a [number]."""
    text = "\n".join(_unescape(line.removeprefix("#Text=")) for line in lines if line.startswith("#Text="))
    rows = [[cell.strip() for cell in line.split("\t")] for line in lines if not line.startswith("#")]
    origin = int(rows[0][1].partition("-")[0]) - text.index(_unescape(rows[0][2])[:1])
    columns, spans = _webanno_columns(header), dict[tuple[int, str, str], Mention]()
    for row in rows:
        start, end = (int(offset) - origin for offset in row[1].split("-"))
        for column in columns:
            for label, number in _WEBANNO_LABEL.findall(row[column]) if row[column] != "_" else ():
                first = spans.setdefault((column, number or row[0], label), Mention(start, end, _unescape(label)))
                spans[column, number or row[0], label] = first._replace(end=end)
    if unlabelled := sum(label == "*" for _, _, label in spans):
        notes["spans with no label were left out"] += unlabelled
    if any(line.startswith(("#T_RL", "#T_CH")) for line in header):
        notes["documents were read without their layers of relations and chains"] += 1
    return Record(text, [span for key, span in spans.items() if key[2] != "*"], from_tags=True, unit="utf-16")


def _webanno_columns(header: list[str]) -> list[int]:
    """The label's column in each layer of entities: the built-in one, and those that the project made."""
    columns, first = [], 3
    for layer, *features in (line[6:].rstrip("|").split("|") for line in header if line.startswith("#T_SP=")):
        plain = [name for name in features if name != "identifier" and not name.startswith("ROLE_") and "." not in name]
        if plain and (layer.endswith("NamedEntity") or ".dkpro." not in layer):
            columns.append(first + features.index(next((n for n in ("value", "label") if n in plain), plain[0])))
        first += len(features) or 1
    if not columns:
        raise BadRecord("has no layer of named entities")
    return columns


def _unescape(text: str) -> str:
    return re.sub(r"\\([][\\|_;*tnr]|->)", lambda match: _WEBANNO_ESCAPES.get(match[1], match[1]), text)


def _conll_2012(lines: list[str], notes: Notes, header: list[str]) -> Record:
    rows, spans, opened = [line.split() for line in lines if not line.startswith("#")], [], []
    for index, row in enumerate(rows):
        for label in _BRACKET.findall(row[_ENTITY_COLUMN]):
            if label:
                opened.append((index, label))
            else:
                start, label = opened.pop()
                spans.append(Mention(start, index + 1, label))
    if opened:
        raise BadRecord(f"never closes the bracket of a {opened[0][1]!r:.40} entity")
    if len(rows) > 1 and all(row[3] == "[WORD]" for row in rows):
        raise BadRecord("has [WORD] for its words. Read the _conll file that is made from this skeleton")
    text, words = lay_out([row[3] for row in rows], None, notes)
    return Record(text, spans, words=words, from_tags=True)


def _kmou(lines: list[str], notes: Notes, header: list[str]) -> Record:
    """The morphemes are not the text's own letters, so the marked line is read."""
    marked = next(line[1:] for line in lines if line.startswith("$"))
    record = unmark(marked, r"<([^<>]+):([A-Z]\w*)>", lambda match: (match[1], [match[2]]))
    if record.text.split() != lines[0][1:].split():
        notes["raw texts do not match their marked lines, which were read instead"] += 1
    return record


class BlockFormat(NamedTuple):
    name: str
    start: str  # A pattern for how a file starts.
    read_block: Callable[[list[str], Notes, list[str]], Record]
    text: str
    labels: str

    def fits(self, file: File) -> bool:
        return re.match(self.start, file.start) is not None

    def read(self, file: File) -> Iterator[Placed]:
        file.context.took(text=self.text, labels=f"{self.labels} ({self.name})", document="a block of lines")
        header: list[str] = []
        for number, lines in _blocks(file):
            if all(line.startswith("#") for line in lines):
                header = header or lines
            else:
                yield file.place(number), attempt(self._record, lines, file.context.notes, header)

    def _record(self, lines: list[str], notes: Notes, header: list[str]) -> Record:
        with in_format(self.name):
            return self.read_block(list(map(require_decoded, lines)), notes, header)


PUBTATOR = BlockFormat(
    "pubtator", r"\s*([^|\s]+)\|t\|.*\n\1(\|a\||\t)", _pubtator, "the title and abstract", "the mentions"
)
WEBANNO = BlockFormat("webanno", "#FORMAT=WebAnno TSV 3", _webanno, "the #Text lines", "the layers of entities")
CONLL_2012 = BlockFormat(
    "conll-2012",
    r"\s*#begin document|\S+ +\d+ +0 +\S+ +\S+ +\(TOP",
    _conll_2012,
    "the words in column 4",
    "the brackets in column 11",
)
KMOU = BlockFormat("kmou", r"\s*;.*\n\$", _kmou, "the $ line", "the marks in that line")


def _blocks(file: File) -> Iterator[tuple[int, list[str]]]:
    first, lines = 0, list[str]()
    for number, text in file:
        starts_article = re.match(r"[^|\s]+\|t\|", text)
        if lines and (starts_article or not text.strip()):
            yield first, lines
            lines = []
        if text.strip():
            first = first if lines else number
            lines.append(text)
        if len(lines) > MAX_SENTENCE_LINES:
            raise InputError(
                f"{file.place(first)}: a document is longer than the limit of {MAX_SENTENCE_LINES:,} lines."
            )
    if lines:
        yield first, lines
