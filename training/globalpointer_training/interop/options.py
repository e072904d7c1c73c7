"""The options of exporting and importing."""

from dataclasses import dataclass
from typing import Any

from modeling_globalpointer.options import SHARE, option

from ..fitting.options import CaseOptions, OverwriteOptions
from ..formats.options import HubOptions, ReadingOptions

MIN_AGREEMENT = {"float32": 0.995, "int8": 0.95}


@dataclass(kw_only=True)
class ExportOptions(ReadingOptions, OverwriteOptions):
    int8: bool = option(False, "quantize the encoder")
    trim_vocabulary: bool = option(False, "keep only the tokens of the texts' scripts, for a far smaller file")
    min_agreement: float | None = option(
        None,
        "fail below this F1 with the original (default: {float32}, or {int8} if smaller)".format(**MIN_AGREEMENT),
        range=SHARE,
    )


@dataclass(kw_only=True)
class ImportOptions(HubOptions, CaseOptions, OverwriteOptions):
    encoder: Any = option(None, "the encoder that it was trained from", metavar="NAME", required=True)
    labels: Any = option(None, "JSON: the types in order, or each with its id", metavar="FILE", required=True)
    position_encoding: str = option("rope", "as it was trained, which weights do not show", choices=("rope", "none"))
