"""Column files: a word a line, and a sentence a document."""

import re
from collections.abc import Iterator

from ...core.errors import InputError
from ..containers import delimited
from ..containers.files import File, Line, refuse_unknown, require_decoded
from ..containers.headers import obvious_text, plain_name
from ..containers.literals import parse_literal
from ..context import once_per_file
from ..records import MAX_SENTENCE_LINES, PARTLY_LABELLED, BadRecord, Notes, Placed, Record, attempt
from ..tags import decode
from ..words import lay_out
from .layout import Layout, declared_names, find_layout, is_blank, is_metadata, whole_rows

_COMMENT = re.compile(r"# *(text|sent_id|incomplete|annotated_labels) *= ?(.*)")
_NEW_DOCUMENT = re.compile(r"-DOCSTART-|# *(\w+:)?document_id *=")
_DECLARATION = re.compile(r"\s*(-DOCSTART-|# *(global\.columns|sent_id|text) *=)")
_NO_SPACE = re.compile("SpaceAfter=No|NoSpaceAfter")


def is_evident(file: File) -> bool:
    """Whether a word a line follows, by signs that no list of titles has."""
    names = declared_names(file.head)
    # A feed may have the columns "form" and "tags", but beside its text.
    has_header = names and plain_name(obvious_text(names)) in ("", "sentence")
    outside, breaks = (sum(bool(re.fullmatch(line, text)) for _, text in file.head) for line in (r".+\sO", ""))
    is_shown = has_header or _DECLARATION.match(file.start) or (breaks and 2 * outside > len(file.head))
    return bool(is_shown) and file.context.options.text_column is None and _layout(file) is not None


def has_tags(file: File) -> bool:
    needs_labels = file.context.needs_labels
    if not (layout := _layout(file)) or not (needs_labels or layout.is_beyond_doubt):
        return False
    if not (delimited.has_header(file) and (file.suffix in (".csv", ".tsv") or delimited.fits(file))):
        return needs_labels or file.context.options.text_column is None
    # Both kinds of table may call their columns "text" and "label", but only words have tags.
    return bool(layout.names) and (layout.has_tags or (needs_labels and layout.names[layout.word] != "text"))


@once_per_file
def _layout(file: File) -> Layout | None:
    return find_layout(file.head)


def read(file: File) -> Iterator[Placed]:
    if (layout := _layout(file)) is None:
        yield from refuse_unknown(file)
        return
    context, notes, document = file.context, file.context.notes, "the lines up to an empty one"
    if layout.sentence is not None:
        document = f"a run of one value in {layout.describe(layout.sentence)}"
    elif layout.counter is not None:
        document = f"a run of rising numbers in {layout.describe(layout.counter)}"
    context.took(
        text=f"the {'characters' if layout.spelt_out else 'words'} in {layout.describe(layout.word)}",
        labels=f"{layout.scheme.describe()} in {layout.describe(*layout.tags)}",
        document=document,
    )
    for lines in _sentences(file, layout):
        rows, comments, problem = [], {}, None
        for number, text in lines:
            try:
                if comment := _COMMENT.match(require_decoded(text)):
                    comments[comment[1]] = comment[2]
                elif not is_metadata(text) and (fields := _fields(text, layout)):
                    rows.append(fields)
                elif re.fullmatch(r"#\w+\s\S+", text):
                    notes["lines that start with # and have no valid tag were taken for comments"] += 1
            except BadRecord as error:
                problem = problem or (file.place(number), error)
        if problem or rows or "text" in comments:
            yield problem or (file.place(lines[0].number), attempt(_record, rows, comments, layout, notes))


def _sentences(file: File, layout: Layout) -> Iterator[list[Line]]:
    """A column of sentence ids decides where there is one, even if only first words have it. Else blank lines do."""
    lines: list[Line] = []
    current = ""
    for line in whole_rows(file, layout.separator):
        blank = is_blank(line.text, layout.separator)
        if line.number < layout.first_line or (blank and layout.sentence is not None):
            continue
        column = layout.counter if layout.sentence is None else layout.sentence
        is_word = column is not None and not blank and not line.text.startswith("#")
        named = "".join(layout.split(line.text)[column:][:1]).strip() if is_word else ""
        is_new = named not in ("", current) if layout.counter is None else _starts_again(named, current)
        if lines and (blank or is_new or _NEW_DOCUMENT.match(line.text)):
            yield lines
            lines = []
        current = named or current
        if not blank:
            lines.append(line)
        if len(lines) > MAX_SENTENCE_LINES:
            raise InputError(
                f"{file.place(lines[0].number)}: a sentence is longer than the limit of {MAX_SENTENCE_LINES:,} lines. "
                "Put an empty line after each sentence."
            )
    if lines:
        yield lines


def _starts_again(number: str, before: str) -> bool:
    return number in ("0", "1") and before.isdecimal() and int(number) <= int(before)


def _fields(text: str, layout: Layout) -> list[str] | None:
    """A word's fields, or `None` for a comment. Words can start with "#" too."""
    fields = layout.split(text)
    needed = layout.width or layout.tags[0] + 1
    if len(fields) > needed and fields[layout.word : layout.word + 2] == ["", ""]:  # The word is an unquoted separator.
        fields[layout.word : layout.word + 2] = [layout.separator]
    while len(fields) > needed and not fields[-1].strip():
        fields.pop()
    cause = None
    if len(fields) < needed or len(fields) != (layout.width or len(fields)):
        cause = f"has {len(fields)} columns where {needed} are expected: {text!r:.80}"
    elif layout.numbered and not fields[0].isdecimal() and not text.startswith("#"):
        return fields  # A range of words or an empty node, which need no tag.
    elif wrong := [tag for tag in layout.tags_of(fields) if not layout.scheme.accepts(tag)]:
        cause = f"has the tag {wrong[0]!r:.60}, where O or one of the file's {layout.scheme.describe()} is expected"
    if cause and not text.startswith("#"):
        raise BadRecord(cause)
    return None if cause else fields


def _record(rows: list[list[str]], comments: dict[str, str], layout: Layout, notes: Notes) -> Record:
    surface, owners, tagged = _surface_words(rows) if layout.numbered else (rows, list(range(len(rows))), rows)
    misc = layout.names.index("misc") if "misc" in layout.names else -1
    has_misc = layout.numbered or "misc" in layout.names
    glued = [layout.spelt_out or (has_misc and bool(_NO_SPACE.search(row[misc]))) for row in surface]
    words = [row[layout.word].strip(" ") or " " for row in surface]
    text, bounds = lay_out(words, comments.get("text"), notes, glued)
    tags = [layout.tags_of(row) for row in tagged]
    # Each column is a layer of its own, unless the number of tags varies.
    layers = [tags] if layout.width is None else [[[tag] for tag in layer] for layer in zip(*tags, strict=True)]
    spans = [span for layer in layers for span in decode(layer, layout.scheme)]
    if has_misc and not layout.numbered:  # HIPE's coarse and fine columns may agree.
        spans = list({span[:3]: span for span in spans}.values())
    extras = {"id": comments["sent_id"]} if "sent_id" in comments else {}
    extras |= {key: parse_literal(comments[key]) for key in PARTLY_LABELLED if key in comments}
    return Record(text, spans, extras, words=[bounds[owner] for owner in owners], from_tags=True)


def _surface_words(rows: list[list[str]]) -> tuple[list[list[str]], list[int], list[list[str]]]:
    """CoNLL-U writes "zum" as a range, "1-2 zum", and tags its parts, "1 zu" and "2 dem".

    Return the words as the text has them, the one that each tagged word lies in, and the tagged words.
    """
    surface, owners, tagged, range_end = [], [], [], 0
    for row in rows:
        first, _, last = row[0].partition("-")
        if last.isdecimal():
            surface.append(row)
            range_end = int(last)
        elif first.isdecimal():
            if not range_end or int(first) > range_end:
                surface.append(row)
            owners.append(len(surface) - 1)
            tagged.append(row)
        elif not re.fullmatch(r"\d+\.[1-9]\d*", row[0]):
            raise BadRecord(f"has {row[0]!r:.40} where a word's number is expected")
    return surface, owners, tagged
