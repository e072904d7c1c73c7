"""Which columns of a table, or keys of a record, hold the values of entity types."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import takewhile
from typing import Any

from modeling_globalpointer.settings import MAX_TYPES

from ...core.errors import InputError
from ..containers.headers import find_name, plain_name
from ..containers.rows import Rows
from ..matching import SearchableText, fold
from ..records import PREDICTED, RESERVED_KEYS, Placed, Record, as_text, attempt, without
from ..spooling import spooled
from ..values import Values, find_values, values_by_type
from . import kinds
from .cells import with_lists

logger = logging.getLogger(__name__)

# These describe a row, even where its text happens to repeat them.
_ABOUT_ROW = re.compile(
    r"(.* )?(ids?|sku|gtin|ean|upc|asin|index|row|url|link|price|date|categor(y|ies)|merchant|seller|labels?|tags"
    r"|meta(data)?|intent|language|lang|split|notes?|comments?|input|text|title|description)( \d+)?"
    r"|(category|merchant) .*|(column|unnamed) \d+|"
)
_ENOUGH = 5000
_NEARLY_ALL, _HALF, _SOME = 0.9, 0.5, 0.2


def labelled_records(rows: Rows) -> Iterator[Placed]:
    """Rows with labels of a known kind are read as that. In others, the labels are columns of values."""
    rows, _ = with_lists(rows)
    items, value_keys = rows.items, []
    has_labels = any(kinds.kind_of(row, rows) for row in rows.sample)
    if rows.context.options.label_columns:
        value_keys = _named_keys(rows, has_labels)
    elif rows.text_key and not has_labels and len(rows.keys) > 1:
        evidence = Evidence(rows)
        items = spooled(items, lambda item: attempt(evidence.add, item[1]))
        value_keys = evidence.label_columns()
    if value_keys:
        rows.context.took(labels=f"the values in {rows.describe(*value_keys)}")
    return ((place, attempt(_record, row, rows, value_keys)) for place, row in items)


def _named_keys(rows: Rows, has_labels: bool) -> list[str]:
    wanted = rows.context.options.label_columns
    wanted = wanted.split(",") if isinstance(wanted, str) else wanted
    keys = {rows.names.get(key, key): key for row in (rows.names, *rows.sample) for key in row}
    found = [find_name(keys, name) for name in wanted]
    if has_labels and not any(found):  # The option is meant for another of the command's files.
        return []
    if None in found and rows.sample:
        missing = wanted[found.index(None)]
        raise InputError(f"{rows.source} has no column {missing!r} for --label-columns. It has {list(keys)!r:.1000}.")
    return [keys[name] for name in found if name]


def _record(row: dict[str, Any], rows: Rows, value_keys: list[str]) -> Record:
    if value_keys and (rows.names or rows.context.options.label_columns or not kinds.kind_of(row, rows)):
        text_key, values = rows.text_key_of(row), Values()
        for key in value_keys:
            if row.get(key) is not None or rows.names:
                values |= values_by_type(type_of(rows.names.get(key, key)), row[key])
        record = Record(row[text_key], [], without(row, text_key, *value_keys), values=values)
    else:
        record = kinds.read(row, rows)
    for key in row:
        if key == rows.text_key or key in record.extras:
            rows.context.columns.setdefault("text" if key == rows.text_key else key, rows.names.get(key, key))
    return record._replace(text=as_text(record.text)) if rows.names else record  # A sheet's title may be a number.


def _may_be_values(cell: Any) -> bool:
    if isinstance(cell, list):
        return any(isinstance(item, str) for item in cell[:1])
    return isinstance(cell, (str, int, float, dict)) and cell != ""


@lru_cache(MAX_TYPES)
def type_of(name: str) -> str:
    return re.sub(f"(?<=.)({PREDICTED})+$", "", name.strip())


class Evidence:
    """Counts how many of each column's cells are found in their rows' texts."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self._names = rows, (names := rows.names)
        self._written = written = [key for key in names if names[key] in rows.marker.get("types", ())]
        self._settled = {*takewhile(lambda key: key not in written, names), *written} if written else set()
        self._counts: dict[str, Counter[str]] = defaultdict(Counter, {key: Counter() for key in names})

    def add(self, row: Mapping[str, Any]) -> None:
        text = as_text(row.get(text_key := str(self._rows.text_key)))
        searchable, folded = SearchableText(text), fold(text)
        for key, cell in without(row, text_key, *RESERVED_KEYS).items():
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

    def label_columns(self) -> list[str]:
        chosen: dict[str, str] = {}
        for key in self._counts:
            if self._is_type(key, follows_type=bool(chosen)):
                # Predictions stand after the feed's own column of that name, and are what was corrected.
                chosen[type_of(self._names.get(key, key)).casefold()] = key
        doubtful = [key for key in self._counts if key not in chosen.values() and self._share(key) >= _SOME]
        if doubtful and not self._written and not any(self._counts[key]["objects"] for key in chosen.values()):
            shares = ", ".join(f"{self._names.get(key, key)!r} ({self._share(key):.0%})" for key in doubtful)
            logger.warning(
                f"{self._rows.source}: these columns were not taken for entity types, though some of their values "
                f"occur in the texts: {shares}. --label-columns names the types."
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
