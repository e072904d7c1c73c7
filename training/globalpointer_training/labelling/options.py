"""The options of `prelabel`, `suggest` and `audit`."""

from dataclasses import dataclass, field
from typing import Any

from modeling_globalpointer.options import option
from modeling_globalpointer.settings import ModelSettings

from ..fitting.options import RecipeOptions
from ..formats.options import ReadingOptions, WritingOptions
from ..runtime.options import RunOptions


@dataclass(kw_only=True)
class PrelabelOptions(ReadingOptions, WritingOptions):
    pass


@dataclass(kw_only=True)
class SuggestOptions(ReadingOptions, RunOptions, WritingOptions):
    count: int = option(50, "how many texts to pick", range=(1, 10_000))
    labelled: Any = option(
        None, "data whose texts are not to be picked; may be repeated", metavar="DATA", action="append"
    )


@dataclass(kw_only=True)
class AuditOptions(RecipeOptions, ModelSettings, WritingOptions):
    folds: int = option(3, "how many models to train, each without a share of the data", range=(2, 20))
    to: str | None = option("jsonl", "the output's format", choices=("jsonl",), flag=None)
    # Not options here: no model is kept, and there is one source.
    overwrite: bool = field(default=False, init=False)
    types_per_file: bool = field(default=False, init=False)
