"""The one ordered table of formats, and the one function that chooses among them.

A new format is a reader and a row here. A new shape of JSON record is a row in `annotations/kinds.py`.
"""

from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import NamedTuple

from .annotations import blocks, brat, columns, docbin, label_files, markup
from .annotations.kinds import KINDS
from .containers import delimited, excel, files, json_files, parquet, xml_feeds
from .containers.files import File
from .containers.rows import Rows
from .records import Placed


class Sign(IntEnum):
    """What shows a format in a file, from the weakest sign to the surest."""

    LABELS = 1  # Commands that need no labels never look for it.
    SHAPE = 2  # It counts where the suffix leaves a choice.
    SIGNATURE = 3  # No other format has it, so it counts under a wrong suffix too.
    BYTES = 4  # The file holds no text that --format could describe.


class Format(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    sign: Sign
    fits: Callable[[File], object]
    read: Callable[[File], Rows | Iterator[Placed]]


_TABLES = (".csv", ".tsv")
_COLUMNS = (".conll", ".conllu", ".conllup", ".iob", ".iob2", ".bio", ".bioes", ".bmes")

FORMATS = (
    Format("parquet", (".parquet",), Sign.BYTES, parquet.fits, parquet.read),
    Format("xlsx", (".xlsx",), Sign.BYTES, excel.fits, excel.read),
    Format("docbin", (".spacy",), Sign.BYTES, docbin.fits, docbin.read),
    Format("brat", (".ann",), Sign.SIGNATURE, brat.fits, brat.read),
    Format("azure", (".json",), Sign.SIGNATURE, label_files.is_azure, label_files.read_azure),
    Format("comprehend", (".csv",), Sign.SIGNATURE, label_files.is_comprehend, label_files.read_comprehend),
    Format("json", (".json", ".jsonl", ".jsonlines", ".ndjson"), Sign.SIGNATURE, json_files.fits, json_files.read),
    Format("pubtator", (), Sign.SIGNATURE, blocks.PUBTATOR.fits, blocks.PUBTATOR.read),
    Format("webanno", (".tsv",), Sign.SIGNATURE, blocks.WEBANNO.fits, blocks.WEBANNO.read),
    Format("conll-2012", (".conll",), Sign.SIGNATURE, blocks.CONLL_2012.fits, blocks.CONLL_2012.read),
    Format("kmou", (), Sign.SHAPE, blocks.KMOU.fits, blocks.KMOU.read),
    Format("rasa", (".yml", ".yaml"), Sign.SHAPE, markup.is_rasa, markup.read_rasa),
    Format("columns", (*_COLUMNS, *_TABLES), Sign.SHAPE, columns.is_evident, columns.read),
    Format("columns", (*_COLUMNS, *_TABLES), Sign.LABELS, columns.has_tags, columns.read),
    Format("inline", (".xml",), Sign.LABELS, markup.has_inline_tags, markup.read_inline),
    Format("xml", (".xml", ".rss", ".atom"), Sign.SIGNATURE, xml_feeds.fits, xml_feeds.read),
    Format("table", _TABLES, Sign.SHAPE, delimited.fits, delimited.read),
    Format("text", (), Sign.SHAPE, lambda file: True, files.read_lines),
)
FORMAT_NAMES = tuple(dict.fromkeys([*(each.name for each in FORMATS), *KINDS]))


def detect(file: File) -> tuple[Format, bool]:
    """The file's format, and whether that is a guess.

    --format, or else the suffix, narrows the table down. The first row that fits is taken, and else the last.
    """
    wanted = file.context.options.format
    named = [each for each in FORMATS if each.name == wanted]
    by_suffix = [each for each in FORMATS if file.suffix in each.suffixes]
    candidates = named or by_suffix or FORMATS
    overriding = Sign.BYTES if named else Sign.SIGNATURE
    for each in FORMATS:
        is_looked_for = file.context.reads_labels or each.sign > Sign.LABELS
        if (each in candidates or each.sign >= overriding) and is_looked_for and each.fits(file):
            break
    else:
        each = candidates[-1]
    return each, each.name != wanted and not (by_suffix and each.name == by_suffix[-1].name)
