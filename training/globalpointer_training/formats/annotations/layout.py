"""Which column of a column file holds what, as judged from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice, pairwise

from modeling_globalpointer.text.words import is_spelt_out

from ..containers.files import Line
from ..containers.headers import HEADER_LINES
from ..containers.literals import looks_like_literal
from ..tags import Scheme, find_scheme, is_marked, is_prefixed, is_tag, tag_type

# The first is what Label Studio puts between a word and its tag, which may hold spaces.
_SEPARATORS = (" -X- _ ", "\t", " ", ",", ";", "|")
_WORD_NAMES = ("word", "words", "token", "tokens", "form", "text", "char", "character", "letter")
_TAG_NAME = re.compile(r"(.*[:_ ])?(ner|ne|ner.?tags?|entity|bio|iob2?)\d?|(tags?|labels?)[_ ]?\d?|ne-[a-z-]+")
_SENTENCE_NAME = re.compile(r"(sentence|sent)\W*(|_?id|_?idx|_?no|_?number)")
_METADATA = re.compile(r"#+ *[\w.: ]+ = ?|-DOCSTART-")
_WORD_NUMBER = re.compile(r"\d+([-.]\d+)?")
_TAG_IN_MISC = re.compile(r"(?:^|\|)(?:NER?|name|ner)=([^|]+)")
_QUOTED = re.compile(r'"([^"]|"")++"')
_CELL_LINES = 20
# CoNLL-2003 marks phrases with the same prefixes as entities.
_PHRASES = {"ADJP", "ADVP", "CONJP", "INTJ", "LST", "NP", "PP", "PRT", "SBAR", "UCP", "VP", "NC", "PC", "VC"}
_MOSTLY = 0.8  # A few broken lines must not hide the layout. They are reported when they are read.

Column = Sequence[str]


@dataclass(frozen=True)
class Layout:
    separator: str
    width: int | None  # `None` if each word has as many tags as it needs.
    word: int
    tags: tuple[int, ...]
    scheme: Scheme
    names: Sequence[str] = ()
    first_line: int = 1  # After any title and header.
    sentence: int | None = None  # A column whose value changes with each sentence.
    counter: int | None = None  # A column of word numbers, if only their new start shows a sentence's.
    numbered: bool = False  # CoNLL-U's word numbers come first.
    in_misc: bool = False  # The tag is one of the features in CoNLL-U's last column.
    spelt_out: bool = False
    is_quoted: bool = True
    is_beyond_doubt: bool = True  # Titles may end in "B-Ware" or "E-Bike", but tags have an O or an I among them.
    has_tags: bool = True  # Whether the values show it, and not only a column's name.

    def split(self, line: str) -> list[str]:
        return split(line, self.separator, self.is_quoted)

    def tags_of(self, fields: Sequence[str]) -> list[str]:
        if self.in_misc:
            return _TAG_IN_MISC.findall(fields[-1])[:1] or ["O"]
        tags = fields[self.tags[0] :] if self.width is None else [fields[index] for index in self.tags]
        return [tag.strip() for tag in tags]

    def describe(self, *columns: int) -> str:
        names = [repr(self.names[index]) if self.names else str(index + 1) for index in columns]
        return f"column{'s' * (len(names) > 1)} {', '.join(names)}"


def split(line: str, separator: str, is_quoted: bool = True) -> list[str]:
    if separator == " ":
        fields = re.split("[ \t]+", line.strip(" \t"))
        return [" ", *fields] if len(fields) == 1 and line[0] == " " else fields  # The word is a space.
    if not is_quoted or len(separator) > 1:
        return line.split(separator)
    if separator == "\t":  # A quotation mark is a word here, unless it is doubled or every field has a pair.
        fields = line.split("\t")
        quoted = [_QUOTED.fullmatch(field) is not None for field in fields]
        return [
            field[1:-1].replace('""', '"') if all(quoted) or (has_pair and ('""' in field or "\n" in field)) else field
            for field, has_pair in zip(fields, quoted, strict=True)
        ]
    if _ends_in_quotes(line, separator):
        return line.split(separator)
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]


def _ends_in_quotes(line: str, separator: str) -> bool:
    cell = rf'(?: *+"(?:[^"]|"")*+"[^{separator}]*+|(?! *")[^{separator}]*+)[{separator}]'
    return '"' in line and re.fullmatch(rf'(?:{cell})*+ *"(?:[^"]|"")*+', line) is not None


def whole_rows(lines: Iterable[Line], separator: str) -> Iterator[Line]:
    """Join the lines of a quoted cell. In a line that ends with its tag, a lone quotation mark is a word."""
    stream = iter(lines)
    for line in stream:
        parts = [line]
        if '"' in line.text and separator in "\t,;|" and not line.text.startswith("#"):
            *fields, last = line.text.split(separator)
            if '"' not in fields and not (fields and is_tag(last.strip())) and _ends_in_quotes(line.text, separator):
                for more in islice(stream, _CELL_LINES):
                    parts.append(more)
                    if not _ends_in_quotes(text := "\n".join(part.text for part in parts), separator):
                        parts = [Line(line.number, text)]
                        break
        yield from parts


def is_metadata(line: str) -> bool:
    return _METADATA.match(line) is not None


def is_blank(line: str, separator: str) -> bool:
    return not line.replace(separator, "").strip()


def find_layout(sample: Sequence[Line]) -> Layout | None:
    """A layout with a header if there is one, or else one with marked tags, or else one with bare tags."""
    lines = [text for _, text in sample if text.strip() and not text.startswith(("#", "-DOCSTART-"))]
    separators = [each for each in _SEPARATORS if each == " " or _mostly([each in text for text in lines], 0.5)]
    layouts = [layout for separator in separators if (layout := _with_separator(sample, separator))]
    if any(layout.separator == "\t" for layout in layouts):  # Then spaces belong to the words.
        layouts = [layout for layout in layouts if layout.separator != " "]
    sure = [layout for layout in layouts if layout.names] or [layout for layout in layouts if layout.scheme.marks]
    return next(iter(sure or layouts), None)


def _with_separator(sample: Sequence[Line], separator: str) -> Layout | None:
    names, first_line = _header(sample, separator)
    lines = [text for number, text in whole_rows(sample, separator) if number >= first_line and not is_metadata(text)]
    is_quoted = separator != "\t" or not any('"' in text.split("\t") for text in lines)
    runs = [list(run) for blank, run in groupby(lines, lambda text: is_blank(text, separator)) if not blank]
    blocks = [[split(text, separator, is_quoted) for text in run if not text.startswith("#")] for run in runs]
    rows = [row for block in blocks for row in block]
    if not rows or not _mostly([len(row) > 1 for row in rows]):
        return None
    width = len(names) or Counter(len(row) for row in rows if len(row) > 1).most_common(1)[0][0]
    is_regular = _mostly([len(row) == width for row in rows])
    if names and separator == " " and not is_regular:
        return None
    if not any(is_marked(field) for row in rows for field in row[1:]):  # The only entities may be hashtags.
        hashtags = [split(text, separator, is_quoted) for text in lines if re.match(r"#\w", text)]
        rows += [row for row in hashtags if len(row) == width]
    columns = [[row[index].strip() for row in rows if index < len(row)] for index in range(width)]

    word = _word_column(names, columns)
    tags = [index for index, name in enumerate(names) if _TAG_NAME.fullmatch(name)]
    tags = tags or [index for index in range(word + 1, width) if _holds_tags(columns[index])]
    if not names and width == 2 and _outside_share(columns[0]) > max(0.2, _outside_share(columns[1])):
        word, tags = 1, [0]
    are_lists = _mostly([looks_like_literal(value) for value in columns[word]])
    if are_lists or sum(value.count(" ") for value in columns[word]) >= len(columns[word]):
        return None  # These are texts, and not words.
    if any(" O " in f" {value} " and value != "O" for index in tags for value in columns[index][:100] if names):
        return None  # A cell holds all the tags of a text.
    others = [index for index in range(width) if index != word and index not in tags]
    sentence = _sentence_column(names, columns, others, word, blocks)
    counters = [index for index in others if index < word and index != sentence and _holds_numbers(columns[index])]
    numbered = counters[:1] == [0] and sentence is None and (not names or names[0] == "id")

    in_misc = not tags and numbered and any(map(_TAG_IN_MISC.search, columns[-1]))
    values = [value for index in tags or [width - 1] for value in columns[index]]
    # Bare tags are told from any other last column by their outside tag, and by the columns' regularity.
    if not (tags or in_misc or (is_regular and any(value.upper() in ("O", "OTHER") for value in values))):
        return None
    scheme = Scheme("prefix") if in_misc else find_scheme(values)
    if not tags and not in_misc and scheme.marks:
        scheme = Scheme("", other_is_type="O" in values)
    marks = {scheme.as_prefixed(value)[:1] for value in values if is_tag(value)}
    is_ragged = not names and tags == list(range(word + 1, width)) and _has_ragged_tags(rows, word, width)
    return Layout(
        separator,
        None if is_ragged and tags and scheme.marks else width,
        word,
        tuple(tags or [width - 1]),
        scheme,
        names,
        first_line,
        sentence,
        counter=counters[-1] if counters and sentence is None and len(blocks) == 1 else None,
        numbered=numbered,
        in_misc=in_misc,
        spelt_out=is_spelt_out([value or " " for value in columns[word]]),
        is_quoted=is_quoted,
        is_beyond_doubt=bool(names) or in_misc or (bool(scheme.marks) and not marks.isdisjoint("OIM")),
        has_tags="O" in values
        or any(map(_SENTENCE_NAME.fullmatch, names))
        or (bool(scheme.marks) and any(map(is_marked, values))),
    )


def _header(sample: Sequence[Line], separator: str) -> tuple[list[str], int]:
    """The columns' names in lower case, if the file gives them, and the number of the line after them."""
    for number, text in sample[:HEADER_LINES]:
        if declared := re.match(r"# *global\.columns *=(.*)", text):
            return declared[1].lower().split(), number + 1
        names = [name.strip().lower() for name in split(text, separator)] if text.strip() else []
        if set(names) & set(_WORD_NAMES) and any(map(_TAG_NAME.fullmatch, names)) and not is_metadata(text):
            return names, number + 1
    return [], 1


def declared_names(sample: Sequence[Line]) -> list[str]:
    return next((names for separator in _SEPARATORS if (names := _header(sample, separator)[0])), [])


def _word_column(names: Sequence[str], columns: Sequence[Column]) -> int:
    """The named one, or else the first after those that number the sentences and the words."""
    if names:
        return next((names.index(name) for name in _WORD_NAMES if name in names), int(names[0] == "id"))
    for index, values in enumerate(columns[:-2]):
        runs = _runs(values)
        is_id = len(runs) == len(set(runs)) <= 0.6 * len(values)
        if not (is_id or _holds_numbers(values)) or _holds_tags(columns[index + 1]):
            return index
    return len(columns) - 2


def _sentence_column(
    names: Sequence[str],
    columns: Sequence[Column],
    candidates: Sequence[int],
    word: int,
    blocks: Sequence[Sequence[Column]],
) -> int | None:
    """The named one. Or else the one with the most runs of an id, unless it changes only at empty lines."""
    for index, name in enumerate(names):
        if _SENTENCE_NAME.fullmatch(name):
            return index
    found = {}
    for index in candidates:
        values, runs = columns[index], _runs(columns[index])
        is_named = bool(names) and re.search(r"id$|doc|sent", names[index]) is not None
        # Word numbers start again and again, and repeat only where a sentence has one word.
        returns, repeats = len(runs) - len(set(runs)), len(values) - len(runs)
        only_first_repeats = all(a != b or a == values[0] for a, b in pairwise(values))
        is_counting = _holds_numbers(values) and (2 * returns >= repeats or (returns and only_first_repeats))
        is_finer = len(blocks) == 1 or any(
            len({tuple(row[index : index + 1]) for row in block}) > 1 for block in blocks
        )
        if (
            runs
            and is_finer
            and repeats
            and not is_counting
            and (is_named or (index < word and 2 * returns < len(runs)))
        ):
            found[index] = len(runs)
    return max(found, key=found.__getitem__, default=None)


def _runs(values: Column) -> list[str]:
    return [value for value, _ in groupby(filter(None, values))]


def _holds_numbers(values: Column) -> bool:
    return _mostly([_WORD_NUMBER.fullmatch(value) is not None for value in values])


def _outside_share(values: Column) -> float:
    """How far a column is one of tags, given that it has an O."""
    return sum(value == "O" or is_marked(value) for value in values) / len(values) if "O" in values else 0


def _holds_tags(values: Column) -> bool:
    types = [tag_type(value) for value in values if is_prefixed(value)]
    if types and _mostly([name in _PHRASES for name in types]):
        return False
    marked = len(types) if "O" not in values and "-" not in values else sum(map(is_marked, values))
    bare = sum(not is_tag(value) for value in values)
    if not marked:  # An unused layer, unless it is a column of fillers or of bare tags.
        return not bare and any(value.upper() == "O" for value in values)
    return bare <= marked and _mostly(list(map(is_tag, values)), 0.6)


def _has_ragged_tags(rows: Sequence[Sequence[str]], word: int, width: int) -> bool:
    """With one tag on most lines, more may come at any time."""
    return width == word + 2 or any(
        word + 1 < len(row) != width and all(map(is_prefixed, row[word + 1 :])) for row in rows
    )


def _mostly(checks: Sequence[bool], share: float = _MOSTLY) -> bool:
    return sum(checks) >= share * len(checks)
