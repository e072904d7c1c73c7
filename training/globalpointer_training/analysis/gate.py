"""Whether a new system is worse than an old one beyond chance: overall, in any market, or in any type."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import count
from typing import Any

import numpy as np

from ..core.document import MarketNames
from .scores import NO_GROUP, Outcomes
from .verdicts import Judged, changes, outcomes_by_type

# The chance that a system as good as the old one fails. Half goes to the overall test, and the others share the rest.
FALSE_ALARMS = 0.05
MOST_CORRECTIONS_LOST = 0.1  # Each training shakes a few loose, and the next one replays them.
OVERALL = "the overall F1"

_WEIGHTS = 16  # Texts count with whole weights up to this, so that the chance of their sum can be computed exactly.


class Gate:
    def __init__(self, market_key: str | None, known_markets: Collection[str] = ()) -> None:
        self._market_of = MarketNames(market_key, known_markets)
        self._overall: Outcomes = Counter()
        self._markets: dict[str, Outcomes] = defaultdict(Counter)
        self._types: dict[str, Outcomes] = defaultdict(Counter)
        self._broken: list[dict[str, Any]] = []

    def add(self, new: Judged, old: Judged, place: str = "") -> None:
        market = self._market_of(new.document) or NO_GROUP
        overall, by_type = outcomes_by_type(new, old)
        self._overall[overall] += 1
        self._markets[market][overall] += 1
        for label, outcome in by_type.items():
            self._types[label][outcome] += 1
        if any(_errors(*outcome[:2]) > _errors(*outcome[2:]) for outcome in by_type.values()):
            self._broken.append(_broken_text(place, new, old) | {"market": market})

    def report(self) -> dict[str, Any]:
        """Both F1s overall and for each of the `markets` and `types`, and the places where the new one is `worse`.

        The `broken_texts` have more errors of some type than before. Those of the worse places come first.
        """
        overall = _compared({OVERALL: self._overall}, FALSE_ALARMS / 2)[OVERALL]
        groups = self._markets if self._markets.keys() != {NO_GROUP} else {}, self._types
        markets, types = (_compared(group, FALSE_ALARMS / 2 / max(1, sum(map(bool, groups)))) for group in groups)
        worse_markets, worse_types = ([n for n, row in rows.items() if row["is_worse"]] for rows in (markets, types))
        worse = [OVERALL] * overall["is_worse"] + [f"the market {name!r}" for name in worse_markets]
        worse += [f"the type {label!r}" for label in worse_types if len(types) > 1 or not overall["is_worse"]]

        def blame(text: dict[str, Any]) -> int:
            has_worse_type = any(types[entity["label"]]["is_worse"] for entity in (*text["lost"], *text["added"]))
            return has_worse_type + (bool(markets) and markets[text["market"]]["is_worse"])

        broken = sorted(self._broken, key=blame, reverse=True)
        return overall | {"markets": markets, "types": types, "worse": worse, "broken_texts": broken}


def compare_corrections(texts: Iterable[tuple[str, list[Judged]]]) -> dict[str, Any]:
    """How many corrected texts `hold` for the new system and `held` for the old one, and those that were `lost`."""
    outcomes, lost = Counter[tuple[bool, bool]](), []
    for place, (new, old) in texts:
        outcomes[outcome := (_is_as_labelled(new), _is_as_labelled(old))] += 1
        if outcome == (False, True):
            lost.append(_broken_text(place, new, old))
    hold, held = (outcomes[True, True] + outcomes[alone] for alone in ((True, False), (False, True)))
    is_worse = len(lost) > MOST_CORRECTIONS_LOST * held
    return {"texts": outcomes.total(), "hold": hold, "held": held, "lost": lost, "is_worse": is_worse}


def _is_as_labelled(text: Judged) -> bool:
    gold, found = set(text.gold), text.predicted.keys()
    return found >= gold if text.document.get("incomplete") else found == gold


def _errors(correct: int, gold_and_predicted: int) -> int:
    return gold_and_predicted - 2 * correct


def _broken_text(place: str, new: Judged, old: Judged) -> dict[str, Any]:
    """With the right entities that it `lost`, and the wrong ones that were `added`."""
    text, changed = new.document["text"], changes(new, old)
    entities = {
        name: [span._asdict() | {"text": text[span.start : span.end]} for span in sorted(changed[kind])]
        for name, kind in (("lost", "broken"), ("added", "wrong_added"))
    }
    return {"place": place, "text": text, **entities}


def _compared(places: Mapping[str, Outcomes], risk: float) -> dict[str, dict[str, Any]]:
    """The places share the risk. By Tarone's rule, one whose answers differ in too few texts to fail takes no share."""
    tests = {name: _tested(places[name]) for name in sorted(places)}
    least_chances = np.array([0.5**differing for _, _, differing in tests.values()])
    level = next(risk / shares for shares in count(1) if (least_chances <= risk / shares).sum() <= shares)
    return {name: row | {"is_worse": chance <= level} for name, (row, chance, _) in tests.items()}


def _tested(outcomes: Outcomes) -> tuple[dict[str, Any], float, int]:
    """Both F1s, the chance of such a loss between equally good systems, and the number of texts that differ.

    It is a paired permutation test: were they equally good, each text's two answers could change places. Unlike a
    bootstrap, it keeps its level in a market of a few texts.
    """
    kinds, counts = (np.array(column) for column in zip(*outcomes.items(), strict=True))
    correct, sizes = (counts @ kinds).reshape(2, 2).T
    new, old = (2 * correct / sizes.clip(1)).tolist()
    row = {"new_f1": new, "old_f1": old, "difference": new - old, "texts": outcomes.total()}
    # What a text adds to F1, to the first order, is its correct entities less this share of its size.
    cost = correct.sum() / max(1, sizes.sum())
    gains = (kinds @ [1, -cost, -1, cost]).round(9)
    gains, counts = gains[gains != 0], counts[gains != 0]
    return row, _chance_of_so_little(gains, counts) if new < old and len(gains) else 1.0, int(counts.sum())


def _chance_of_so_little(gains: np.ndarray, counts: np.ndarray) -> float:
    """That the gains would add up to no more with random signs. Its cost does not grow as the chance gets small."""
    weights = np.ceil(_WEIGHTS * abs(gains) / abs(gains).max()).astype(int)
    size = int(weights @ counts) + 1
    turns, spectrum = np.exp(-2j * np.pi * np.fft.rfftfreq(size)), np.ones(size // 2 + 1, complex)
    for weight in np.unique(weights):
        spectrum *= ((1 + turns**weight) / 2) ** counts[weights == weight].sum()
    return float(np.fft.irfft(spectrum, size)[: (weights * counts)[gains > 0].sum() + 1].sum())
