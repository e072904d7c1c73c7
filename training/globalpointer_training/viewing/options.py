"""The options of `view`."""

from dataclasses import dataclass

from modeling_globalpointer.options import option

from ..core.outputs import Source
from ..formats.options import ReadingOptions
from ..runtime.options import AgainstOptions, RunOptions


@dataclass(kw_only=True)
class ViewOptions(ReadingOptions, RunOptions, AgainstOptions):
    output: Source | None = option(None, "the page's file", metavar="FILE", required=True)
