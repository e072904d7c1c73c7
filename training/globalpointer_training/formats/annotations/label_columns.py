"""Which columns of a table, or keys of a record, hold the values of entity types."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from modeling_globalpointer.text.pairs import CONTEXT, loose_name
from modeling_globalpointer.text.settings import MAX_TYPES

from ...core.errors import InputError
from ..containers.headers import describes_row, find_name, plain_name
from ..containers.markers import PLACES, PROBABILITY, parse_places
from ..containers.rows import Rows
from ..matching import SearchableText, fold
from ..records import (
    PREDICTED,
    PROVENANCE_KEYS,
    RESERVED_KEYS,
    WORD_BOUNDS,
    BadRecord,
    Mention,
    Placed,
    Record,
    Task,
    as_text,
    attempt,
    without,
)
from ..spooling import spooled
from ..values import Values, find_values, is_as_written
from . import kinds
from .answers import CONFIDENCE, has_types, parsed, typed_values
from .cells import with_lists

logger = logging.getLogger(__name__)

_VALUE_WORD = re.compile(r"(?<![a-z])val(ue)?s?( s)?(?![a-z])")
_NAME_WORDS = ("name", "label", "key", "type", "attribute", "attribute name", "property", "feature")
_UNNAMED = re.compile(r"(attribute|option|property|feature|spec(ification)?)\d*")  # With no word for "name".
_NO_OPTION = ("Title", "Default Title")  # What Shopify writes for a product with no variants.
_ENOUGH = 5000
_NEARLY_ALL, _HALF, _SOME = 0.9, 0.5, 0.2


def labelled_records(rows: Rows) -> Iterator[Placed]:
    """Rows with labels of a known kind are read as that. In others, the labels are columns of values."""
    rows, _ = with_lists(rows)
    items, columns = rows.items, _ValueColumns(rows)
    has_labels = not rows.marker.types and any(kinds.kind_of(row, rows) for row in rows.sample)
    if rows.context.options.label_columns:
        columns.keys = _named_keys(rows, has_labels)
    elif rows.text_key and not has_labels:
        evidence = _Evidence(columns)
        if evidence.has_open_columns:
            items = spooled(items, lambda item: attempt(evidence.add, item[1]))
        columns.keys = evidence.label_columns()
    if columns.keys:
        rows.context.took(labels=f"the values in {rows.describe(*columns.keys)}")
    return ((place, attempt(_record, row, columns)) for place, row in items)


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


def _record(row: dict[str, Any], columns: "_ValueColumns") -> Record:
    rows = columns.rows
    is_values = columns.keys and (rows.names or rows.context.options.label_columns or not kinds.kind_of(row, rows))
    record = columns.read(row) if is_values else kinds.read(without(row, PLACES), rows)
    for key in row:
        if key == rows.text_key or (key in record.extras and key != WORD_BOUNDS):
            rows.context.columns.setdefault("text" if key == rows.text_key else key, rows.names.get(key, key))
    return record._replace(text=as_text(record.text)) if rows.names else record  # A sheet's title may be a number.


@lru_cache(MAX_TYPES)
def type_of(name: str) -> str:
    return re.sub(f"(?<=.)({PREDICTED})+$", "", name.strip())


class _ValueColumns:
    """A column is named for its type, or its cells name their types, or the column beside it names them."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.keys = rows, list[str]()
        self.namers = {key: namer for key in rows.keys if (namer := self._namer(key))}
        votes = Counter[str]()
        for row in rows.sample[:100]:
            votes.update({key: 1 if has_types(parsed(cell)) else -1 for key, cell in row.items() if cell})
        self.answers = {key for key, count in votes.items() if count > 0}
        self._types = dict.fromkeys(map(type_of, rows.marker.types or rows.names.values()))

    def _type_now(self, recorded: str) -> str:
        """An edit may have changed the case of its column's name."""
        return recorded if recorded in self._types else find_name(self._types, recorded) or recorded

    def name(self, key: str) -> str:
        return self.rows.names.get(key, str(key))

    def _namer(self, key: str) -> str | None:
        """The key "Option1 Name" for "Option1 Value", and the like."""
        name = plain_name(self.name(key))
        if not _VALUE_WORD.search(name) or self.name(key) in self.rows.marker.types:
            return None
        keys = {plain_name(self.name(other)).replace(" ", ""): other for other in self.rows.keys - {self.rows.text_key}}
        partners = [_VALUE_WORD.sub(word, name).replace(" ", "") for word in _NAME_WORDS]
        partners += filter(_UNNAMED.fullmatch, [_VALUE_WORD.sub("", name).replace(" ", "")])
        return next((keys[partner] for partner in partners if partner in keys), None)

    def values(self, row: Mapping[str, Any], key: str) -> Values:
        if key not in self.namers:
            values = typed_values(type_of(self.name(key)), row.get(key))
            return without(values, *(path.partition(".")[2] for path in self.inner_keys(key)))
        label, value = as_text(row.get(self.namers[key])).strip(), row.get(key)
        is_left_out = not label or (label, value) == _NO_OPTION
        return {} if is_left_out else typed_values(label, value)

    def inner_keys(self, key: str) -> list[str]:
        return [path for path in self.rows.context.not_types if path.startswith(f"{key}.")]

    def read(self, row: dict[str, Any]) -> Record:
        text_key, values = self.rows.text_key_of(row), Values()
        namers = [self.namers[key] for key in self.keys if key in self.namers]
        text, spans = as_text(row[text_key]), list[Mention]()
        recorded, is_same_text = parse_places(text, row.get(PLACES))
        places = {self._type_now(label): own for label, own in recorded.items()}
        for key in self.keys:
            label = type_of(self.name(key))
            if is_same_text and label in places and is_as_written(row.get(key), text, places[label]):
                spans += [Mention(start, end, label) for start, end in places[label]]
                values[label] = values.get(label) or []
                continue
            if key in self.answers:
                if isinstance(cell := parsed(row.get(key)), str) and cell.strip():
                    raise BadRecord(f"has no JSON under {self.name(key)!r}, as the other records have: {cell!r:.60}")
                if not cell:
                    continue
            if row.get(key) is not None or self.rows.names:
                for label, found in self.values(row, key).items():
                    values[label] = (values[label] or []) + (found or []) if values.get(label) else found
        if places:  # Types with the same value take its occurrences in turn, so they keep the order that they had.
            values = dict(sorted(values.items(), key=lambda item: list(places.get(item[0], ()))))
        extras = without(row, text_key, PLACES, *namers, *(key for key in self.keys if not self.inner_keys(key)))
        # With a row for each attribute, the rows of one text belong together.
        is_long = len(self.keys) == len(namers) == 1 and not re.search(r"\d", self.name(namers[0]))
        return Record(row[text_key], spans, extras, values=values, task=Task(repr(row[text_key])) if is_long else None)


class _Evidence:
    """Counts how many of each column's cells are found in their rows' texts."""

    def __init__(self, columns: _ValueColumns) -> None:
        self._columns, self._rows = columns, (rows := columns.rows)
        self._written = [key for key, name in rows.names.items() if name in rows.marker.types]
        own = [key for key, name in rows.names.items() if name in rows.marker.inputs]
        self._settled = {*RESERVED_KEYS, *PROVENANCE_KEYS, CONTEXT, PLACES}
        about_texts = {*map(loose_name, rows.context.not_types)}
        self._settled |= {*rows.context.not_types, *(key for key in rows.keys if loose_name(str(key)) in about_texts)}
        self._settled |= {key for key in rows.keys if type_of(str(key)).endswith(PROBABILITY)}
        self._settled |= {str(rows.text_key), *self._written, *own}
        self._counts: dict[str, Counter[str]] = defaultdict(Counter, {key: Counter() for key in rows.names})
        self.has_open_columns = bool(rows.keys - self._settled)

    def add(self, row: Mapping[str, Any]) -> None:
        text = as_text(row.get(str(self._rows.text_key)))
        searchable, folded = SearchableText(text), fold(text)
        for key, cell in row.items():
            if key in self._settled or not (folded and _may_be_values(cell)) or self._counts[key]["cells"] >= _ENOUGH:
                continue
            for values in filter(None, self._columns.values(row, key).values()):
                self._counts[key].update(
                    cells=1,
                    found=any(places for _, places in find_values(searchable, values)),
                    copies=fold(as_text(cell)) == folded,
                    numbers=values[0].isdecimal(),
                )

    def label_columns(self) -> list[str]:
        chosen: dict[str, str] = {}
        for key in self._counts:
            if key in self._written:
                chosen[key] = key
            elif key not in self._settled and self._is_type(key, follows_type=bool(chosen)):
                # Predictions stand after the feed's own column of that name, and are what was corrected.
                chosen[type_of(self._columns.name(key)).casefold()] = key
        namers = {self._columns.namers.get(key) for key in chosen.values()}
        chosen = {name: key for name, key in chosen.items() if key not in namers}
        doubtful = [key for key in self._counts if key not in {*chosen.values(), *namers} and self._share(key) >= _SOME]
        if doubtful and self._columns.answers.isdisjoint(chosen.values()):
            shares = ", ".join(f"{self._columns.name(key)!r} ({self._share(key):.0%})" for key in doubtful)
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
        name, counts = self._columns.name(key), self._counts[key]
        if name.endswith(PREDICTED):
            return True
        if key in self._columns.namers:  # A shop lists many an attribute that its titles leave out.
            return self._share(key) >= _SOME
        if describes_row(name) and (name.startswith("meta") or key not in self._columns.answers):
            # A model may have a type such as PRICE. A shop's category, though, is in many a title by nature.
            is_possible = follows_type and (name.isupper() or "categor" not in name.lower())
            return is_possible and self._share(key) >= _NEARLY_ALL
        if counts["numbers"] == counts["cells"]:  # A few small numbers are found by chance.
            return self._share(key) > _HALF and not CONFIDENCE.fullmatch(name)
        return self._share(key) >= _HALF


def _may_be_values(cell: Any) -> bool:
    return isinstance(cell, str | int | float | dict | list) and cell != ""
