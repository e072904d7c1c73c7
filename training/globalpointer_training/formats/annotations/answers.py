"""Values as language models and catalogues wrap them: in a code fence, under a key, with a confidence or a name."""

import re
from collections.abc import Mapping
from typing import Any

from ..containers.literals import looks_like_literal, parse_literal
from ..records import as_text, first_key, without
from ..values import Values, values_by_type
from .tools import VALUE_LABELS, VALUES

CONFIDENCE = re.compile(r"(?i)(.*[_ ])?(conf|confidence|certainty|score|prob|probability|logprob|rank)(_.*|Score)?")

_FENCE = re.compile(r"(?s)```[a-zA-Z]*+\s*+(.*?)```")
_LISTS = (
    "entities",
    "named_entities",
    "extracted_entities",
    "extractions",
    "spans",
)  # What is beside them is a remark.
_WRAPPERS = (
    "attributes",
    "extracted_attributes",
    "properties",
    "labels",
    "result",
    "results",
    "output",
    "data",
    "items",
)
_PLAIN_VALUES = ("value", "values", "attribute_value")
_REMARKS = ("value", "unit", "start", "end", "source", "evidence", "reason", "reasoning", "normalized", "section_name")


def parsed(cell: Any) -> Any:
    """The JSON that a string holds, also in a code fence with words around it. Anything else stays as it is."""
    if isinstance(cell, str) and "```" in cell and (fenced := _FENCE.findall(cell)):
        return parse_literal(fenced[-1]) if looks_like_literal(fenced[-1]) else cell
    return parse_literal(cell) if looks_like_literal(cell) else cell


def has_types(cell: Any) -> bool:
    """Whether a parsed cell names the types of its values."""
    if isinstance(cell, Mapping):
        return not _is_one_value(cell) or _label_of(cell) is not None
    return isinstance(cell, list) and any(_label_of(item) is not None for item in cell[:1])


def typed_values(name: str, cell: Any) -> Values:
    """The values in a cell. Those that name no type are of the type `name`."""
    cell = parsed(cell)
    if cell is None or isinstance(cell, str):  # As nearly all cells of a table are.
        return values_by_type(name, cell)
    if not has_types(cell):
        return values_by_type(name, {name: _bare(cell)})
    found: dict[str, list[Any]] = {}
    if isinstance(cell, list) or _is_one_value(cell):
        for item in cell if isinstance(cell, list) else [cell]:
            value = _bare(item[0] if isinstance(item, list) else item)
            found.setdefault(_label_of(item) or name, []).extend(value if isinstance(value, list) else [value])
        return values_by_type(name, found)
    if key := next((key for key in _LISTS if isinstance(cell.get(key), list | Mapping)), None):
        return typed_values(name, cell[key] or {})
    values = Values()
    for key, item in cell.items():
        if key in _WRAPPERS and (has_types(item) or item == []):
            values |= typed_values(name, item or {})
        elif not (CONFIDENCE.fullmatch(str(key)) and isinstance(item, int | float | None)):
            values |= values_by_type(name, {key: _bare(item)})
    return values


def _is_one_value(cell: Mapping[str, Any]) -> bool:
    """Whether an object is about one value. It may instead list types that are called "name", "type" or "value"."""
    key = _value_key(cell)
    if key not in cell or isinstance(cell[key], Mapping):
        return False
    has_confidence = any(CONFIDENCE.fullmatch(str(other)) for other in cell)
    is_all_about_it = all(
        other in (key, *VALUE_LABELS, *_REMARKS) or CONFIDENCE.fullmatch(str(other)) for other in cell
    )
    return (has_confidence or is_all_about_it) if key in _PLAIN_VALUES else (has_confidence and is_all_about_it)


def _value_key(item: Mapping[str, Any]) -> str:
    """Beside a quotation, a "value" is its normal form."""
    return "text" if isinstance(item.get("text"), str) else first_key(item, *_PLAIN_VALUES, *VALUES)


def _label_of(item: Any) -> str | None:
    match item:
        case [str(), str(label)]:
            return label
        case Mapping() if (value_key := _value_key(item)) in item:
            named = item.get(first_key(without(item, value_key), *VALUE_LABELS))
            return named if isinstance(named, str) else None
    return None


def _bare(value: Any) -> Any:
    """A value or a list of them, without what is said about each."""
    match value:
        case [str(text), float()]:
            return text
        case list():
            return [_bare(item) for item in value]
        case Mapping() if _is_one_value(value) or isinstance(value.get(_value_key(value)), str):
            text, unit = value[_value_key(value)], value.get("unit")
            return f"{as_text(text)} {unit}" if unit and isinstance(text, int | float) else _bare(text)
    return value
