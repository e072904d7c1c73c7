"""Which column of a column file holds what, as judged from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from .lines import Line
from .tags import is_outside, is_prefixed, tag_type
from .words import is_spelt_out

SAMPLE_LINES = 5000
HEADER_LINES = 10

_SEPARATORS = ("\t", " ", ",", ";", "|")
_WORD_NAMES = ("word", "words", "token", "tokens", "form", "text")
_TAG_NAME = re.compile(r"(.*[:_ ])?(ner|ne|ner.?tags?|entity|bio|iob2?)\d?|(tags?|labels?)[_ ]?\d?")
_SENTENCE_NAME = re.compile(r"(sentence|sent)\W*(|_?id|_?idx|_?no|_?number)")
_METADATA = re.compile(r"#+ *[\w. ]+ = ?|-DOCSTART-")
_WORD_NUMBER = re.compile(r"\d+([-.]\d+)?")
_TAG_IN_MISC = re.compile(r"(?:^|\|)(?:NER?|name|ner)=([^|]+)")
# CoNLL-2003 marks phrases with the same prefixes as entities.
_PHRASES = {"ADJP", "ADVP", "CONJP", "INTJ", "LST", "NP", "PP", "PRT", "SBAR", "UCP", "VP", "NC", "PC", "VC"}
_MOSTLY = 0.8  # A few broken lines must not hide the layout. They are reported when they are read.


@dataclass(frozen=True)
class Layout:
    separator: str
    width: int | None  # `None` if each word has as many tags as it needs.
    word: int
    tags: tuple[int, ...]
    prefixed: bool
    first_line: int = 1  # After any title and header.
    sentence: int | None = None  # A column whose value changes with each sentence.
    numbered: bool = False  # CoNLL-U's word numbers come first.
    in_misc: bool = False  # The tag is one of the features in CoNLL-U's last column.
    spelt_out: bool = False

    def tags_of(self, fields: Sequence[str]) -> list[str]:
        if self.in_misc:
            return _TAG_IN_MISC.findall(fields[-1])[:1] or ["O"]
        tags = fields[self.tags[0] :] if self.width is None else [fields[index] for index in self.tags]
        return [tag.strip() for tag in tags]


def split(line: str, separator: str) -> list[str]:
    if separator == " ":
        fields = re.split("[ \t]+", line.strip(" \t"))
        return [" ", *fields] if len(fields) == 1 and line[0] == " " else fields  # The word is a space.
    if separator == "\t":  # A quotation mark is a word here, unless it is doubled or every field has a pair.
        fields = line.split("\t")
        quoted = [len(field) > 2 and field[0] == field[-1] == '"' for field in fields]
        return [
            field[1:-1].replace('""', '"') if all(quoted) or (is_quoted and '""' in field) else field
            for field, is_quoted in zip(fields, quoted, strict=True)
        ]
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]


def is_metadata(line: str) -> bool:
    return _METADATA.match(line) is not None


def is_blank(line: str, separator: str) -> bool:
    return not line.replace(separator, "").strip()


def find_layout(sample: Sequence[Line], allow_bare: bool = True) -> Layout | None:
    """A layout with a header if there is one, or else one with prefixed tags, or else one with bare tags."""
    layouts = [layout for separator in _SEPARATORS if (layout := _with_separator(sample, separator))]
    sure = [layout for layout in layouts if layout.first_line > 1] or [layout for layout in layouts if layout.prefixed]
    return next(iter(sure or (layouts if allow_bare else [])), None)


def _with_separator(sample: Sequence[Line], separator: str) -> Layout | None:
    names, first_line = _header(sample, separator)
    lines = [text for number, text in sample if number >= first_line and not is_blank(text, separator)]
    rows = [split(text, separator) for text in lines if not text.startswith(("#", "-DOCSTART-"))]
    if not rows or not _mostly([len(row) > 1 for row in rows]):
        return None
    width = len(names) or Counter(len(row) for row in rows if len(row) > 1).most_common(1)[0][0]
    columns = [[row[index].strip() for row in rows if index < len(row)] for index in range(width)]
    numbered = (
        names[0] == "id" if names else width > 2 and _mostly([bool(_WORD_NUMBER.fullmatch(v)) for v in columns[0]])
    )
    word = next((names.index(name) for name in _WORD_NAMES if name in names), int(numbered))
    sentence = next((index for index, name in enumerate(names) if _SENTENCE_NAME.fullmatch(name)), None)
    if numbered and not names and len(columns[0]) > 1 and columns[0][0] == columns[0][1]:
        sentence, numbered = 0, False

    tags = [index for index, name in enumerate(names) if _TAG_NAME.fullmatch(name)]
    tags = tags or [index for index in range(word + 1, width) if _holds_tags(columns[index])]
    in_misc = not tags and numbered and any(map(_TAG_IN_MISC.search, columns[-1]))
    if not tags and not in_misc:
        # Bare tags are told from any other last column by their outside tag, and by the columns' regularity.
        is_regular = _mostly([len(row) == width for row in rows])
        if not (is_regular and any(value.upper() in ("O", "OTHER") for value in columns[-1])):
            return None
    values = [value for index in tags for value in columns[index] if not is_outside(value)]
    is_ragged = not names and tags == list(range(word + 1, width)) and _has_ragged_tags(rows, word, width)
    return Layout(
        separator,
        None if is_ragged else width,
        word,
        tuple(tags or [width - 1]),
        prefixed=in_misc or (bool(tags) and (not values or _mostly([is_prefixed(value) for value in values], 0.5))),
        first_line=first_line,
        sentence=sentence,
        numbered=numbered and sentence is None,
        in_misc=in_misc,
        spelt_out=is_spelt_out(columns[word]),
    )


def _header(sample: Sequence[Line], separator: str) -> tuple[list[str], int]:
    """The columns' names in lower case, if the file gives them, and the number of the line after them."""
    for number, text in sample[:HEADER_LINES]:
        if declared := re.match(r"# *global\.columns *=(.*)", text):
            return declared[1].lower().split(), number + 1
        names = [name.strip().lower() for name in split(text, separator)] if text.strip() else []
        if set(names) & set(_WORD_NAMES) and any(map(_TAG_NAME.fullmatch, names)):
            return names, number + 1
    return [], 1


def _holds_tags(values: Sequence[str]) -> bool:
    types = [tag_type(value) for value in values if is_prefixed(value)]
    if types and _mostly([name in _PHRASES for name in types]):
        return False
    bare = [value for value in values if not is_outside(value) and not is_prefixed(value)]
    if not types:  # An unused layer, unless it is a column of fillers or of bare tags.
        return not bare and any(value.upper() == "O" for value in values)
    return len(bare) <= len(types) and _mostly([is_outside(value) or is_prefixed(value) for value in values], 0.6)


def _has_ragged_tags(rows: Sequence[Sequence[str]], word: int, width: int) -> bool:
    """With one tag on most lines, more may come at any time."""
    return width == word + 2 or any(
        word + 1 < len(row) != width and all(map(is_prefixed, row[word + 1 :])) for row in rows
    )


def _mostly(checks: Sequence[bool], share: float = _MOSTLY) -> bool:
    return sum(checks) >= share * len(checks)
