"""Markets: each may have its own types and its own threshold. The network never sees a text's market."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from .options import InputError
from .pairs import Pair

logger = logging.getLogger(__name__)

MAX_MARKETS = 1000
_NAMES_SHOWN = 5

Markets = Mapping[str, Mapping[str, Any]]  # For each name, optionally its `types` and its `threshold`.


def check_markets(markets: Any, labels: Collection[str]) -> None:
    is_shaped = isinstance(markets, Mapping) and all(
        isinstance(own, Mapping) and own.keys() <= {"types", "threshold"} and isinstance(own.get("types", []), list)
        for own in markets.values()
    )
    if not is_shaped:
        raise InputError('markets must be like {"de": {"types": ["BRAND"], "threshold": 0.4}, "fr": {}}.')
    if len(markets) > MAX_MARKETS:
        raise InputError(f"There are {len(markets):,} markets, and the limit is {MAX_MARKETS:,}. Is the key an id?")
    for name, own in markets.items():
        if unknown := [label for label in own.get("types", ()) if label not in labels]:
            raise InputError(f"The market {name!r} names types that the model lacks: {unknown!r:.200}.")


def with_types(markets: Markets, labels: Collection[str]) -> dict[str, dict[str, Any]]:
    """The same markets, for a model that has only these types."""
    carried = {name: dict(own) for name, own in markets.items()}
    for own in carried.values():
        if "types" in own:
            own["types"] = [label for label in own["types"] if label in labels]
        if isinstance(own.get("threshold"), Mapping):
            own["threshold"] = {label: value for label, value in own["threshold"].items() if label in labels}
    return carried


def counting_missing(pairs: Iterable[Pair], key: str | None) -> Iterator[Pair]:
    """The same pairs, where only rules have markets."""
    counts = Counter[bool]()
    for pair in pairs:
        counts[bool(pair.market)] += 1
        yield pair
    if missing := counts[False]:
        logger.warning(
            f"{missing:,} of {counts.total():,} texts have no market under {key!r}, so no market's rules hold for "
            "them. --market names another key or column."
        )


def counting_strangers(pairs: Iterable[Pair], key: str | None, markets: Markets) -> Iterator[Pair]:
    """The same pairs. Those whose market is missing or unknown are counted in a warning at the end."""
    counts = Counter[str]()
    for pair in pairs:
        counts[pair.market if pair.market in markets or len(counts) < 2 * MAX_MARKETS else "..."] += 1
        yield pair
    total, missing = counts.total(), counts.pop("", 0)
    if missing:
        logger.warning(f"{missing:,} of {total:,} texts have no market under {key!r}, and get all types.")
    if unknown := Counter({name: count for name, count in counts.items() if name not in markets}):
        names = [name for name, _ in unknown.most_common(_NAMES_SHOWN)]
        logger.warning(
            f"{unknown.total():,} of {total:,} texts have an unknown market, such as {names!r:.200}, and get all "
            f"types. The model's markets are {list(markets)!r:.300}."
        )
