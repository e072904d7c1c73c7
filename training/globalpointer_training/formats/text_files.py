"""Which format a text file is in, as judged from its name and its first lines."""

from collections.abc import Iterator
from functools import partial

from ..core.errors import InputError
from . import annotations as schemas
from .annotations import blocks as line_formats
from .annotations import columns, markup
from .annotations.layout import SAMPLE_LINES, Layout, find_layout
from .containers import delimited, json_files, tables
from .containers.files import NOT_UTF8, TextFile, require_utf8, suffix_of
from .containers.headers import named_header
from .context import Context
from .records import BadRecord, Entry, Record
from .tags import is_marked


def entries(file: TextFile, context: Context, needs_tags: bool) -> Iterator[Entry]:
    """Unless the caller `needs_tags`, a file in no other format holds one text a line."""
    form, text_column = context.options.format, context.options.text_column
    start = "".join(line.text[:100] for line in file.peek(1))
    if start.startswith(("\udcff\udcfe", "\udcfe\udcff", "PK\x03\x04")) or start.count("\0") > 1:
        is_old_excel = start.startswith("\udcd0\udccf")
        raise InputError(f"{file.name} {'is an .xls file. Save it as .xlsx' if is_old_excel else NOT_UTF8}.")
    if form == "text":
        return _plain_lines(file, context)
    if form in schemas.SCHEMAS or (form is None and json_files.looks_like_json(file)):
        context.took(document="a JSON record")
        return schemas.entries(json_files.records(file, text_column), file.name, context)
    sample = file.peek(SAMPLE_LINES)
    is_named_table = form == "table" or suffix_of(file.name) in (".csv", ".tsv")
    if not any(text.strip() for _, text in sample) and (needs_tags or is_named_table):
        return iter(())
    if (name := form or line_formats.recognise(file)) in line_formats.FORMATS:
        return line_formats.entries(file, name, context)
    if form == "rasa" or (form is None and markup.is_rasa(file)):
        return markup.rasa_entries(file, context)
    if form == "inline":
        return markup.inline_entries(file, context)

    dialect = delimited.find_dialect(file, text_column)
    rows = list(dialect.reader(text for _, text in sample[:50]))
    header = named_header(rows, text_column)
    # A word such as "name" or "title" may start a column file, but then with its tag.
    has_header = header is not None and not any(cell == "O" or is_marked(cell) for cell in rows[header])
    is_table = is_named_table or dialect.is_evident or text_column is not None
    if form != "table" and (needs_tags or form == "columns" or text_column is None):
        layout = find_layout(sample, needs_tags or form == "columns")
        if layout and (form == "columns" or not (is_table and has_header) or _has_words(layout, needs_tags)):
            return columns.entries(file, layout, context)
    if form is None and needs_tags and not (is_named_table or has_header) and markup.has_inline_tags(file):
        return markup.inline_entries(file, context)
    if form != "columns" and is_table and (dialect.width > 1 or has_header or text_column or not needs_tags):
        return tables.entries(tables.with_header(file.name, delimited.rows(file, dialect), context), context)
    if not needs_tags and not form:
        return _plain_lines(file, context)
    for number, text in sample:
        try:
            require_utf8(text)
        except BadRecord as error:
            raise InputError(f"{file.place(number)}: {error}.") from None
    advice = "Name the text's column with --text-column" if is_table else "For one text a line, pass --format text"
    raise InputError(
        f"{file.name} is in no known format: it is not JSON, has no column of tags such as B-PER and O, and is no "
        f"table with a header. {advice}."
    )


def _has_words(layout: Layout, needs_tags: bool) -> bool:
    """Both kinds of table may call their columns "text" and "label", but only words have tags."""
    return bool(layout.names) and (layout.has_tags or (needs_tags and layout.names[layout.word] != "text"))


def _plain_lines(file: TextFile, context: Context) -> Iterator[Entry]:
    context.took(text="a whole line", document="a line")
    return (Entry(file.place(number), partial(_plain_record, text)) for number, text in file)


def _plain_record(text: str) -> Record:
    return Record(require_utf8(text), [])
