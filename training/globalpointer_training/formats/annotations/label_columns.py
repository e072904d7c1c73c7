"""Which columns of a table, or keys of a record, hold the values of entity types."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Any

from modeling_globalpointer.settings import MAX_TYPES

from ..containers.headers import plain_name
from ..matching import SearchableText, fold
from ..records import as_text
from ..values import find_values, values_by_type

logger = logging.getLogger(__name__)

PREDICTED = "_predicted"

# These describe a row, even where its text happens to repeat them.
_ABOUT_ROW = re.compile(
    r"(.* )?(ids?|sku|gtin|ean|upc|asin|index|row|url|link|price|date|categor(y|ies)|merchant|seller|labels?|tags"
    r"|meta(data)?|intent|language|lang|split|notes?|comments?|input|text|title|description)( \d+)?"
    r"|(category|merchant) .*|(column|unnamed) \d+|"
)
_ENOUGH = 5000
_NEARLY_ALL, _HALF, _SOME = 0.9, 0.5, 0.2


def _may_be_values(cell: Any) -> bool:
    if isinstance(cell, list):
        return any(isinstance(item, str) for item in cell[:1])
    return isinstance(cell, (str, int, float, dict)) and cell != ""


@lru_cache(MAX_TYPES)
def type_of(name: str) -> str:
    return re.sub(f"(?<=.)({PREDICTED})+$", "", name.strip())


class Evidence:
    """Counts how many of each column's cells are found in their rows' texts.

    Args:
        names: The table's name for each key.
        written: The keys that the file itself marks as columns of predictions.
    """

    def __init__(self, names: Mapping[str, str], written: Sequence[str]) -> None:
        self._names, self._written = names, written
        self._settled = {*takewhile(lambda key: key not in written, names), *written} if written else set()
        self._counts: dict[str, Counter[str]] = defaultdict(Counter, {key: Counter() for key in names})

    def add(self, text: str, cells: Mapping[str, Any]) -> None:
        searchable, folded = SearchableText(text), fold(text)
        for key, cell in cells.items():
            if key in self._settled or not (folded and _may_be_values(cell)) or self._counts[key]["cells"] >= _ENOUGH:
                continue
            for values in filter(None, values_by_type(key, cell).values()):
                self._counts[key].update(
                    cells=1,
                    objects=isinstance(cell, dict),
                    found=any(places for _, places in find_values(searchable, values)),
                    copies=fold(as_text(cell)) == folded,
                    numbers=values[0].isdecimal(),
                )

    def label_columns(self, source: str) -> list[str]:
        chosen: dict[str, str] = {}
        for key in self._counts:
            if self._is_type(key, follows_type=bool(chosen)):
                # Predictions stand after the feed's own column of that name, and are what was corrected.
                chosen[type_of(self._names.get(key, key)).casefold()] = key
        doubtful = [key for key in self._counts if key not in chosen.values() and self._share(key) >= _SOME]
        if doubtful and not self._written and not any(self._counts[key]["objects"] for key in chosen.values()):
            shares = ", ".join(f"{self._names.get(key, key)!r} ({self._share(key):.0%})" for key in doubtful)
            logger.warning(
                f"{source}: these columns were not taken for entity types, though some of their values occur in the "
                f"texts: {shares}. --label-columns names the types."
            )
        return list(chosen.values())

    def _share(self, key: str) -> float:
        counts = self._counts[key]
        is_copy = counts["copies"] > _NEARLY_ALL * counts["cells"]
        return 0 if is_copy or not counts["cells"] else counts["found"] / counts["cells"]

    def _is_type(self, key: str, follows_type: bool) -> bool:
        name, counts = self._names.get(key, key), self._counts[key]
        if key in self._written or name.endswith(PREDICTED):
            return True
        if _ABOUT_ROW.fullmatch(plain_name(name)) and (name.startswith("meta") or not counts["objects"]):
            # A model may have a type such as PRICE. A shop's category, though, is in many a title by nature.
            return (
                follows_type and (name.isupper() or "categor" not in name.lower()) and self._share(key) >= _NEARLY_ALL
            )
        # A few small numbers are found by chance.
        return self._share(key) > _HALF if counts["numbers"] == counts["cells"] else self._share(key) >= _HALF
