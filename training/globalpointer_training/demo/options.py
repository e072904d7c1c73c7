"""The options of `demo`."""

from dataclasses import dataclass

from modeling_globalpointer.options import option

from ..fitting.options import OverwriteOptions


@dataclass(kw_only=True)
class DemoOptions(OverwriteOptions):
    output: str | None = option(None, "keep the model in this folder", metavar="DIR")
    encoder: str = option(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "to start from", metavar="NAME"
    )
