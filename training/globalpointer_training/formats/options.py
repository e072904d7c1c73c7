"""The options of reading and writing."""

from dataclasses import dataclass

from modeling_globalpointer.options import Options, option

from ..core.outputs import Source
from .offsets import ENDS, UNITS
from .sources import FORMATS

DEV_SPLITS = ("validation", "valid", "dev")
OUTPUT_FORMATS = ("jsonl", "conll", "label-studio")


@dataclass(kw_only=True)
class HubOptions(Options):
    """The Hub"""

    revision: str | None = option(
        None, "a branch, tag or commit: of the model if that is named on the Hub, else of the data", metavar="NAME"
    )


@dataclass(kw_only=True)
class ReadingOptions(HubOptions):
    """Reading"""

    format: str | None = option(None, f"overrides detection: {', '.join(FORMATS)}", choices=FORMATS, metavar="NAME")
    split: str | None = option(None, "the split of a data set or folder that has several", metavar="NAME")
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
