"""The options of the commands that run a model."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from modeling_globalpointer.answers.plan import PredictionOptions
from modeling_globalpointer.text.options import SHARE, Options, option, split_names

PRECISION = option("auto", "auto is half precision where the device has it", choices=("auto", "fp32", "bf16", "fp16"))
AGAINST = option(None, "an older model, or its predictions, to compare with", metavar="OLD")


@dataclass(frozen=True, kw_only=True)
class RunOptions(PredictionOptions):
    """Prediction options"""

    context: str | None = option(None, "the key or column of each text's context (default: the model's)", metavar="KEY")
    market: str | None = option(None, "the key or column of each text's market (default: the model's)", metavar="KEY")
    rules: Any = option(None, "a table of terms or patterns that are forced or forbidden as entities", metavar="FILE")
    quantities: Iterable[str] | None = option(
        None,
        "give these types' entities a value and a unit; A:l says that A is a volume",
        metavar="A,B",
        parse=split_names,
    )
    locale: str | None = option(None, "how quantities are written, such as de (default: by market)", metavar="CODE")
    device: str | None = option(None, "such as cpu or cuda:1 (default: a GPU if there is one); exports use the CPU")
    precision: str = PRECISION

    def of_engine(self) -> dict[str, Any]:
        """Those that are set, and that the `Predictor` takes as they are."""
        return {name: value for name in PredictionOptions.declared() if (value := getattr(self, name)) is not None}


@dataclass(frozen=True, kw_only=True)
class CatalogueOptions(Options):
    """Catalogue options"""

    terms: Any = option(None, "a table of term, label and id: entities get their term's id", metavar="FILE")
    min_similarity: float = option(1.0, "below 1, near spellings get an id too: try 0.8 or 0.9", range=SHARE)
