"""Labels that are values with no offsets, as catalogues and language models give them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from .containers.literals import looks_like_literal, parse_literal
from .context import Context
from .matching import Bounds, SearchableText, fold
from .records import BadRecord, Mention, Record, as_text

SEPARATOR = " | "
NOT_FOUND = "values were not found in their texts, which leaves their types unannotated there"
FOUND_TWICE = "values occur more than once in their texts"

_DROPPED = "values were left out with another of their type that was not found"
_NO_VALUE = ("n/a", "#n/a")
_MAX_OCCURRENCES = 10_000

# An empty list says that a type is absent, and `None` says nothing.
Values = dict[str, list[str] | None]
Located = dict[tuple[str, tuple[Bounds, ...]], list[str]]  # Values, by their type and their places in a text.


def values_by_type(name: str, cell: Any) -> Values:
    """A cell holds one type's values, or an object with those of several."""
    if cell is None or cell == "":  # As most cells of a wide table are.
        return {name: None}
    cell = parse_literal(cell) if looks_like_literal(cell) else cell
    cells = cell if isinstance(cell, Mapping) else {name: cell}
    return {str(label).strip(): _values(item) for label, item in cells.items()}


def _values(cell: Any) -> list[str] | None:
    if isinstance(cell, Mapping):  # Each value has a score, as in OA-Mine.
        cell = [value for value, score in cell.items() if score]
    items = cell if isinstance(cell, list) else as_text(cell).split(SEPARATOR)
    given = [value for item in items if (value := as_text(item).strip())]
    return [value for value in given if fold(value) not in _NO_VALUE] if given else None


def is_as_written(cell: Any, text: str, places: Sequence[Bounds]) -> bool:
    """Whether a table's cell still holds just what stands at the places that were recorded for it."""
    cell = parse_literal(cell) if looks_like_literal(cell) and cell not in text else cell  # pandas prints its lists.
    shown = SEPARATOR.join(map(as_text, cell)) if isinstance(cell, list) else as_text(cell)
    is_possible = sum(abs(end - start) for start, end in places) <= len(shown)
    return is_possible and shown == SEPARATOR.join(text[start:end] for start, end in places)


def find_values(text: SearchableText, values: list[str]) -> Iterator[tuple[str, list[Bounds]]]:
    for value in values:
        if (places := text.find(value)) or "|" not in value.strip("|"):
            yield value, places
        else:  # Someone typed the separator without its spaces.
            yield from ((part.strip(), text.find(part)) for part in value.split("|") if part.strip())


def place_values(record: Record, place: str, context: Context) -> tuple[list[Mention], set[str]]:
    """The entities, with any that have their places already, and the types that a value was not found for."""
    found, missing = locate_values(record.text, record.values or {})
    for label, value in missing:
        context.note(NOT_FOUND, keeps_all=True, place=place, label=label, value=value)  # Each is a row to correct.
    for (label, places), values in found.items():
        if len(places) > 1:
            context.note(FOUND_TWICE, place=place, label=label, value=values[0])
    lost = {label for label, _ in missing}
    if dropped := sum(label in lost for label, _ in found):
        context.notes[_DROPPED] += dropped
    return [span for span in share_out(found, record.spans) if span.label not in lost], lost


def locate_values(text: str, values_of: Mapping[str, list[str] | None]) -> tuple[Located, list[tuple[str, str]]]:
    """The values that the text has, and the type and value of each that it lacks."""
    searchable, found, missing = SearchableText(text), Located(), []
    for label, values in values_of.items():
        for value, places in find_values(searchable, values or []):
            if places:
                found.setdefault((label, tuple(places)), []).append(value)
            else:
                missing.append((label, value))
    if sum(len(places) for _, places in found) > _MAX_OCCURRENCES:
        raise BadRecord(f"has values that occur more often than the limit of {_MAX_OCCURRENCES:,} times")
    return found, missing


def share_out(listed: Located, placed: Iterable[Mention] = ()) -> Iterator[Mention]:
    """Longer values first, each takes the occurrences that are still free, and at least as many as it is listed.

    Entities that are `placed` already go before values of their own length.
    """
    taken: set[int] = set()
    rivals = Counter(places for _, places in listed)
    waiting = sorted(placed, key=lambda span: span.end - span.start)
    yield from waiting
    for (label, places), values in sorted(listed.items(), key=lambda item: item[0][1][0][0] - item[0][1][0][1]):
        while waiting and waiting[-1].end - waiting[-1].start >= places[0][1] - places[0][0]:
            taken.update(range(*waiting.pop()[:2]))
        free = [place for place in places if taken.isdisjoint(range(*place))]
        rivals[places] -= 1
        wanted = len(values) if rivals[places] else max(len(values), len(free))
        for start, end in list(dict.fromkeys([*free, *places]))[:wanted]:
            taken.update(range(start, end))
            yield Mention(start, end, label)
