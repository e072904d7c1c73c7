"""The options of prediction, and what they come to for one model."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..text.options import SHARE, Options, option, split_names
from ..text.settings import OVERLAP_HELP, OVERLAPS, Threshold
from ..text.windows import WindowCutter
from .answer import TermIds, ValueReader
from .confidence import FAINTEST_RIVAL, Calibration
from .readings import MAX_ALTERNATIVES
from .relations import RelationTypes
from .rules import Rules

FAINTEST_READING = 1e-3  # A cover and alternatives are made of the spans that score more than this.


@dataclass(frozen=True, kw_only=True)
class PredictionOptions(Options):
    """Prediction options"""

    threshold: Threshold | None = option(None, "the score to exceed (default: the model's)", metavar="X")
    overlap: str | None = option(None, f"{OVERLAP_HELP} (default: the model's)", choices=OVERLAPS)
    types: Iterable[str] | None = option(None, "find only these types", metavar="A,B", parse=split_names)
    alternatives: int | None = option(None, "also give each text's N best readings", range=(0, MAX_ALTERNATIVES))
    relation_threshold: float | None = option(None, "a relation's score to exceed (default: the model's)", range=SHARE)
    batch_size: int | None = option(None, "the most windows in a batch (default: 64, or 1,024 on a GPU)")
    max_batch_tokens: int | None = option(None, "the most tokens in a batch (default: as suits the device)")


class Plan(NamedTuple):
    """Options with every choice made. A step that is off is `None` or 0."""

    thresholds: dict[str, float]  # No score exceeds 1, which the types that are not wanted have.
    overlap: str
    batch_size: int
    max_tokens: int
    cutter: WindowCutter
    relation_threshold: float
    markets: Mapping[str, dict[str, float]]  # The `thresholds` of each market that has its own.
    relation_types: RelationTypes | None = None
    warns: bool = True  # Of spans that were left out for being too many.
    rules: Rules | None = None
    quantities: ValueReader | None = None
    terms: TermIds | None = None
    alternatives: int = 0
    calibration: Calibration | None = None

    @property
    def faintest(self) -> float:
        """The steps need the spans above this score, whatever the thresholds. It is 1 if they need none."""
        if self.alternatives or self.overlap == "cover":
            return FAINTEST_READING
        return FAINTEST_RIVAL if self.calibration else 1

    def thresholds_in(self, market: str) -> dict[str, float]:
        return self.markets.get(market, self.thresholds)

    def floors(self) -> dict[str, float]:
        """The lowest score of each type that is needed in any market, so that texts of all can share a batch."""
        floors, faintest = self.thresholds, self.faintest
        if self.markets:
            floors = {label: min(each[label] for each in (floors, *self.markets.values())) for label in floors}
        if faintest < 1:
            floors = {label: min(floor, faintest) if floor < 1 else 1 for label, floor in floors.items()}
        return floors

    def bare(self) -> "Plan":
        """For the model's own scores: all spans above the thresholds, with no selection and no further step."""
        steps_off: dict[str, Any] = dict.fromkeys(["rules", "quantities", "terms", "calibration"])
        return self._replace(overlap="all", cutter=self.cutter.with_words(False), alternatives=0, **steps_off)

    def without(self, labels: Iterable[str]) -> "Plan":
        unwanted = dict.fromkeys(self.thresholds.keys() & labels, 1.0)
        markets = {name: thresholds | unwanted for name, thresholds in self.markets.items()}
        return self._replace(thresholds=self.thresholds | unwanted, markets=markets)
