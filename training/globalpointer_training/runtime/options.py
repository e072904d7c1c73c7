"""The options of the commands that run a model."""

from dataclasses import dataclass
from typing import Any

from modeling_globalpointer.options import SHARE, InputError, Options, option
from modeling_globalpointer.predictor import PredictionOptions, Predictor
from modeling_globalpointer.shapes import SHAPES

from ..core.outputs import Source
from ..formats.options import HubOptions, ReadingOptions, WritingOptions


@dataclass(kw_only=True)
class PrecisionOptions(Options):
    """Precision"""

    precision: str = option(
        "auto", "auto is half precision where the device has it natively", choices=("auto", "fp32", "bf16", "fp16")
    )


@dataclass(kw_only=True)
class DeviceOptions(Options):
    """Device"""

    device: str | None = option(None, "such as cpu or cuda:1 (default: a GPU if there is one); exports use the CPU")


@dataclass(kw_only=True)
class ContextOptions(Options):
    """Context"""

    context: str | None = option(None, "the key or column of each text's context (default: the model's)", metavar="KEY")

    def set_context(self, predictor: Predictor) -> None:
        if self.context and predictor.context_key is None:
            raise InputError("--context applies only to a model that was trained with one.")
        predictor.context_key = self.context or predictor.context_key


@dataclass(kw_only=True)
class RunOptions(HubOptions, PrecisionOptions, DeviceOptions, ContextOptions, PredictionOptions):
    pass


@dataclass(kw_only=True)
class CatalogueOptions(Options):
    """Catalogue ids"""

    terms: Any = option(None, "a table of term, label and id: entities get their nearest term's id", metavar="FILE")
    min_similarity: float = option(0.8, "the least at which an entity gets an id", range=SHARE)


@dataclass(kw_only=True)
class PredictOptions(ReadingOptions, RunOptions, WritingOptions, CatalogueOptions):
    shape: str = option("entities", "also give the entities in this shape, under a key of its name", choices=SHAPES)


@dataclass(kw_only=True)
class AgainstOptions(Options):
    against: Any = option(None, "an older model, or its predictions, to compare with", metavar="OLD")


@dataclass(kw_only=True)
class EvaluateOptions(ReadingOptions, RunOptions, AgainstOptions):
    by: str | None = option(None, "also score each value of this key, such as market or meta.language", metavar="KEY")


@dataclass(kw_only=True)
class EmbedOptions(ReadingOptions, DeviceOptions, ContextOptions):
    output: Source | None = option(None, "such as vectors.parquet", metavar="FILE", required=True)
    per: str = option("text", "what gets a vector", choices=("text", "token", "entity"))
    pooling: str = option("mean", "for whole texts: of all tokens, or the first", choices=("mean", "cls"))
    normalize: bool = option(False, "scale each vector to length 1")
