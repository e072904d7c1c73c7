"""The options of reading and writing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from modeling_globalpointer.text.options import Options, option

from ..core.hub_names import at_revision
from ..core.outputs import Source
from ..core.signatures import REVISION
from .containers.rows import FIELDS
from .offsets import ENDS, UNITS
from .registry import FORMAT_NAMES
from .table_writing import TABLE_FORMATS

DEV_SPLITS = ("validation", "valid", "dev")
OUTPUT_FORMATS = ("jsonl", "conll", "label-studio", *TABLE_FORMATS)


@dataclass(frozen=True, kw_only=True)
class ReadingOptions(Options):
    """Reading options"""

    format: str | None = option(
        None, f"overrides detection: {', '.join(FORMAT_NAMES)}", choices=FORMAT_NAMES, metavar="NAME"
    )
    encoding: str | None = option(
        None, "of text files with no byte-order mark, such as cp1252 or cp932 (default: UTF-8)", metavar="NAME"
    )
    text_column: str | int | None = option(
        None, "the column or key that holds the text: its name, or its number from 1", metavar="NAME"
    )
    label_columns: str | Sequence[str] | None = option(
        None, "the columns that hold each type's values (default: those found in the texts)", metavar="A,B"
    )
    empty_cells: str = option("absent", "what a type with no value is in its text", choices=("absent", "unannotated"))
    field_names: str | Mapping[str, str] | None = option(
        None, f"an unknown JSON format's names for: {', '.join(FIELDS)}", metavar="start=from,end=to"
    )
    split: str | None = option(None, "the split of a data set or folder, or a workbook's sheet", metavar="NAME")
    subset: str | None = option(None, "the configuration of a data set on the Hub", metavar="NAME")
    revision: str | None = REVISION
    offsets: str | None = option(None, "what the offsets count (default: characters)", choices=UNITS)
    ends: str | None = option(None, "whether an end is part of its entity (default: by format)", choices=ENDS)
    skip_bad: bool = option(False, "count broken records and go on")


AS_WRITTEN = ReadingOptions(format="globalpointer", offsets="characters", ends="exclusive")  # Such as kept labels.


@dataclass(frozen=True, kw_only=True)
class WritingOptions(Options):
    """Writing options"""

    output: Source | None = option(None, "replaced only when all is written (default: standard output)", metavar="FILE")
    to: str | None = option(None, "the output's format (default: by its suffix, or jsonl)", choices=OUTPUT_FORMATS)


def claim_revision(model: Any, reading: ReadingOptions) -> tuple[Any, ReadingOptions]:
    """The option `revision` is the model's if that is on the Hub, and is otherwise left for the data."""
    pinned = at_revision(model, reading.revision)
    return pinned, reading if pinned is model else replace(reading, revision=None)
