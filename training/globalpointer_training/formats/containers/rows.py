"""What every container gives: rows as dicts, and the key of their text."""

import re
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any

from ...core.errors import InputError
from ..context import Context
from ..records import MAX_JSON_DEPTH, RESERVED_KEYS, TOO_DEEP, BadRecord, Notes, Placed, attempt, free_name
from ..spooling import sampled
from .headers import column_number, filled, find_name, obvious_text
from .limits import MAX_ROW_CELLS, TOO_MANY_CELLS
from .literals import looks_like_literal, parse_literal
from .markers import PLACES, Marker, parse_marker, unescaped

FIELDS = ("text", "words", "entities", "start", "end", "length", "label", "quote")

_WORD_COLUMNS = ("text", "tokenized_text", "tokens", "words", "sentences", "sentence")
_SCALARS = (int, float, type(None))
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(eq=False)
class Rows:
    source: str
    context: Context
    items: Iterable[Placed]
    sample: list[dict[str, Any]]  # The first good ones.
    text_key: str | None
    names: Mapping[str, str] = field(default_factory=dict)  # A table's name for each key. JSON has none.
    marker: Marker = field(default_factory=Marker)
    _texts_taken: set[str] = field(default_factory=set, init=False)  # Describing one costs as much as parsing a row.

    @cached_property
    def keys(self) -> set[str]:
        return {key for row in self.sample for key in row}

    @cached_property
    def fields(self) -> dict[str, str]:
        """The user's names for the parts of an unknown format."""
        given = self.context.options.field_names or {}
        pairs = [pair.partition("=")[::2] for pair in given.split(",")] if isinstance(given, str) else given.items()
        names = {role.strip(): name.strip() for role, name in pairs}
        if not names.keys() <= set(FIELDS) or not all(names.values()):
            roles = ", ".join(FIELDS)
            raise InputError(f"--field-names takes pairs such as start=from,end=to, for {roles}. Got {given!r}.")
        return names

    @property
    def wanted_text(self) -> Any:
        return self.fields.get("text", self.context.options.text_column)

    def describe(self, *keys: str) -> str:
        listed = ", ".join(repr(self.names.get(key, key)) for key in keys)
        return f"the {'column' if self.names else 'key'}{'s' * (len(keys) > 1)} {listed}"

    def text_key_of(self, row: Mapping[str, Any]) -> str:
        wanted = self.wanted_text
        for key in (self.text_key, *([] if wanted else ["text", "content"])):
            if key is not None and key in row:
                if key not in self._texts_taken:
                    self._texts_taken.add(key)
                    self.context.took(text=self.describe(key))
                return key
        problem = f"has no key {wanted!r}" if wanted else "is in no known format, as no key is obviously the text"
        raise BadRecord(f"{problem}: it has the keys {list(row)!r:.400}. Name the text's with --text-column")


def from_cells(
    source: str, names: Sequence[str], cells: Iterable[Placed], context: Context, marker: Marker | None = None
) -> Rows:
    """A table, whose rows are lists with a cell for each name."""
    if len(names) > MAX_ROW_CELLS:
        raise InputError(f"{source} {TOO_MANY_CELLS}.")
    context.has_fixed_columns = True
    if in_header := next(filter(None, map(parse_marker, names)), None):
        marker, names = in_header, [PLACES if parse_marker(name) else name for name in _as_given(names)]
        cells = ((place, attempt(_as_given, row)) for place, row in cells)
    if PLACES in names and not context.reads_labels:  # They are those of earlier entities.
        kept = [name != PLACES for name in names]
        names = list(compress(names, kept))
        cells = ((place, attempt(list, attempt(compress, row, kept))) for place, row in cells)
    marker = (marker or Marker()).among(names)
    first, cells = sampled(cells if names else ())
    sample = [row for _, row in first if not isinstance(row, BadRecord)]
    text = _text_column(names, context.options.text_column, marker.text)
    if text is not None and names[text].strip().lower() in _WORD_COLUMNS and _are_lists([row[text] for row in sample]):
        text = None
    keys = _keys(names, text)

    def keyed(row: Sequence[Any]) -> dict[str, Any]:
        return dict(zip(keys, row, strict=True))

    items = ((place, attempt(keyed, row)) for place, row in cells)
    text_key = None if text is None else keys[text]
    return Rows(source, context, items, list(map(keyed, sample)), text_key, keyed(names), marker)


def _as_given(row: Sequence[Any]) -> list[Any]:
    """A row of a CSV that we wrote, as it was before."""
    return [unescaped(cell) if isinstance(cell, str) else cell for cell in row]


def _text_column(names: Sequence[str], wanted: str | int | None, marked: str | None) -> int | None:
    if (number := column_number(wanted)) is not None:
        return number - 1 if 0 < number <= len(names) else None
    name = find_name(names, str(wanted or marked or "\0"))
    if name is None and wanted is None:
        is_alone = len(names) == 1 and names[0] != "column_1"
        name = obvious_text(names) or find_name(names, "tokens") or (names[0] if is_alone else None)
    return None if name is None else names.index(name)


def _are_lists(cells: list[Any]) -> bool:
    values = [parse_literal(cell) if looks_like_literal(cell) else cell for cell in cells if filled([cell])]
    return bool(values) and all(isinstance(value, list) for value in values)


def _keys(names: Sequence[str], text: int | None) -> list[str]:
    """A key of its own for each column, whose name may be blank, repeated, or one that documents use."""
    keys: dict[str, None] = {}
    taken = ChainMap(keys, dict.fromkeys(name.strip() for name in names))
    for index, name in enumerate(map(str.strip, names)):
        is_text = index == text and name.lower() == "text"
        key = "text" if is_text else name or f"column_{index + 1}"
        if key in keys or (key in RESERVED_KEYS and not is_text):
            key = free_name(f"{key}_{index + 1}" if key in keys else f"{key}_input", taken)
        keys[key] = None
    return list(keys)


def from_objects(source: str, values: Iterable[Placed], context: Context) -> Rows:
    """JSON records, or the items of a data set."""
    first, items = sampled((place, attempt(_as_object, value, context.notes)) for place, value in values)
    rows = Rows(source, context, items, [row for _, row in first if isinstance(row, dict)], None)
    strings = list({key: None for row in rows.sample for key, value in row.items() if isinstance(value, str)})
    if wanted := rows.wanted_text:
        # Our own documents need no option, which is then meant for another of the command's files.
        is_ours = context.reads_labels and {"text", "entities"} <= rows.keys
        rows.text_key = find_name(strings, str(wanted)) or ("text" if is_ours else str(wanted))
    else:
        usual = (key for key in ("source", "data", "prompt") if key in strings)  # SageMaker, old doccano, LLMs.
        rows.text_key = "text" if "text" in rows.keys else obvious_text(strings) or next(usual, None)
    return rows


def _as_object(value: Any, notes: Notes) -> dict[str, Any]:
    match _well_formed(value, notes):
        case dict(record):
            return record
        case str(text):
            return {"text": text}
        case [str(text), dict(annotations)]:
            return annotations | {"text": text}
        case [str(text), list(entities)]:
            return {"text": text, "entities": entities}
        case None | float():
            raise BadRecord(f"has no text, but {value}")
    raise BadRecord(f"is neither a JSON object nor a [text, annotations] pair: {value!r:.60}")


def _well_formed(value: Any, notes: Notes, depth: int = 1) -> Any:
    """Refuse deep nesting, and replace halves of surrogate pairs one for one: neither Arrow nor UTF-8 holds them."""
    if isinstance(value, _SCALARS) or (isinstance(value, str) and value.isascii()):
        return value
    if isinstance(value, str):
        value, count = _LONE_SURROGATE.subn("\ufffd", value)
        if count:
            notes["lone surrogates were replaced with U+FFFD"] += count
    elif isinstance(value, list | tuple | Mapping):
        if depth > MAX_JSON_DEPTH:
            raise BadRecord(TOO_DEEP)
        if not isinstance(value, Mapping):
            return [_well_formed(item, notes, depth + 1) for item in value]
        return {_well_formed(key, notes): _well_formed(item, notes, depth + 1) for key, item in value.items()}
    return value
