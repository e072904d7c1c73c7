"""The options of the commands that run a model."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from modeling_globalpointer.answers.plan import PredictionOptions
from modeling_globalpointer.text.options import SHARE, option, split_names

PRECISION = option("auto", "auto is half precision where the device has it", choices=("auto", "fp32", "bf16", "fp16"))
AGAINST = option(None, "an older model, or its predictions, to compare with", metavar="OLD")

STEPS, OFF = ("rules", "quantities", "terms"), "none"
NEEDED_BY = {"locale": "quantities", "min_similarity": "terms"}  # Each is of use only to that step.


@dataclass(frozen=True, kw_only=True)
class RunOptions(PredictionOptions):
    """Prediction options"""

    context: str | None = option(None, "the key or column of each text's context (default: the model's)", metavar="KEY")
    market: str | None = option(None, "the key or column of each text's market (default: the model's)", metavar="KEY")
    rules: Any = option(
        None, "a table of terms or patterns to force or forbid as entities; none turns an export's off", metavar="FILE"
    )
    quantities: Iterable[str] | None = option(
        None,
        "give these types' entities a value and a unit; A:l says that A is a volume; none turns an export's off",
        metavar="A,B",
        parse=split_names,
    )
    locale: str | None = option(None, "how quantities are written, such as de (default: by market)", metavar="CODE")
    terms: Any = option(
        None, "a table of term, label and id: entities get their term's id; none turns an export's off", metavar="FILE"
    )
    min_similarity: float | None = option(
        None, "below 1, near spellings get an id too: try 0.8 or 0.9 (default: 1)", range=SHARE
    )
    device: str | None = option(None, "such as cpu or cuda:1 (default: a GPU if there is one); exports use the CPU")
    precision: str = PRECISION

    def of_engine(self) -> dict[str, Any]:
        """Those that are set, and that the `Predictor` takes as they are."""
        return {name: value for name in PredictionOptions.declared() if (value := getattr(self, name)) is not None}

    def turned_off(self) -> set[str]:
        """The steps, and the locale, that were given as "none"."""
        values = {name: getattr(self, name) for name in (*STEPS, "locale")}
        return {name for name, value in values.items() if isinstance(value, str | list) and value in (OFF, [OFF])}

    def in_force(self) -> "RunOptions":
        """With `None` for what is turned off."""
        unset: dict[str, Any] = dict.fromkeys(self.turned_off())
        return replace(self, **unset)

    def without_steps(self) -> "RunOptions":
        """For the model's own answers, whatever an export carries."""
        return replace(self, rules=OFF, quantities=OFF, terms=OFF, locale=None, min_similarity=None)
