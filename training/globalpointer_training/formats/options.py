"""The options of reading and writing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from modeling_globalpointer.options import Options, option

from ..core.outputs import Source
from .containers.rows import FIELDS
from .offsets import ENDS, UNITS
from .registry import FORMAT_NAMES
from .table_writing import TABLE_FORMATS

DEV_SPLITS = ("validation", "valid", "dev")
OUTPUT_FORMATS = ("jsonl", "conll", "label-studio", *TABLE_FORMATS)


@dataclass(kw_only=True)
class HubOptions(Options):
    """The Hub"""

    revision: str | None = option(
        None, "a branch, tag or commit: of the model if that is named on the Hub, else of the data", metavar="NAME"
    )


@dataclass(kw_only=True)
class ReadingOptions(HubOptions):
    """Reading"""

    format: str | None = option(
        None, f"overrides detection: {', '.join(FORMAT_NAMES)}", choices=FORMAT_NAMES, metavar="NAME"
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
    offsets: str | None = option(None, "what the offsets count (default: characters)", choices=UNITS)
    ends: str | None = option(None, "whether an end is part of its entity (default: by format)", choices=ENDS)
    skip_bad: bool = option(False, "count broken records and go on")


@dataclass(kw_only=True)
class WritingOptions(Options):
    """Writing"""

    output: Source | None = option(None, "replaced only when all is written (default: standard output)", metavar="FILE")
    to: str | None = option(None, "the output's format (default: by its suffix, or jsonl)", choices=OUTPUT_FORMATS)


@dataclass(kw_only=True)
class ConvertOptions(ReadingOptions, WritingOptions):
    pass
