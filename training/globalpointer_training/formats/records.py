"""What every reader returns. `documents.py` checks it and makes a document of it."""

import datetime
import json
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import Any, NamedTuple

from modeling_globalpointer.text.pairs import WORD_BOUNDS as WORD_BOUNDS

from ..core.document import BadRecord as BadRecord
from ..core.errors import InputError

MAX_RECORD_CHARACTERS = 64_000_000
MAX_SENTENCE_LINES = 1_000_000
MAX_JSON_DEPTH = 50
MAX_LABEL_CHARACTERS = 200
NO_LABEL = f"is not one line of 1 to {MAX_LABEL_CHARACTERS} characters"
TOO_DEEP = f"is nested deeper than the limit of {MAX_JSON_DEPTH} levels"

# Counts of what was left out or mended. Each key completes the phrase "3 ...".
Notes = Counter[str]
DISCONTINUOUS = "discontinuous entities were left out"
NOT_SPANS = "annotations that are neither spans nor relations were left out"
LOOSE_RELATIONS = "relations were left out, as an end of theirs is no entity with offsets"

# Keys with a meaning in a document. A feed's own column of such a name goes under another.
RESERVED_KEYS = ("text", "entities", "relations", "annotated_labels", "segments", "tree", WORD_BOUNDS)
PROVENANCE_KEYS = ("incomplete", "labelled_by")
PARTLY_LABELLED = ("incomplete", "annotated_labels")  # Without these keys, what is not marked is learned as no entity.
PREDICTED = "_predicted"  # Added to the name of a type's column if the input has one of that name.
TEXT_AS_GIVEN = "text_as_given"  # A cell of the column "text" that is null or a number.

Placed = tuple[str, Any]  # A place in a source, and the value there or the `BadRecord` that says why there is none.


class Task(NamedTuple):
    """Records with the same key make one document: the one of highest rank or, with no rank, all together."""

    key: str
    rank: tuple[Any, ...] | None = None


class Mention(NamedTuple):
    """An entity with the file's own offsets."""

    start: int
    end: int
    label: str
    quote: str | None = None  # The entity's text, where the file stores it.
    extras: Mapping[str, Any] = {}
    key: Any = None  # What the file's relations call it.


class Arrow(NamedTuple):
    """A relation between the mentions that have these keys. Among values, a key is a type and a value."""

    head: Any
    tail: Any
    label: Any


class Record(NamedTuple):
    text: str
    spans: Sequence[Mention]
    extras: Mapping[str, Any] = {}
    inclusive: bool = False  # Whether the format counts an entity's last position as its end.
    words: Sequence[tuple[int, int]] | None = None  # If offsets count words: where each lies in the text.
    from_tags: bool = False  # The file has no offsets, so no option about offsets applies.
    rejection: str | None = None  # A note on why its annotation cannot be used.
    unit: str | None = None  # What offsets count, if the format says so.
    is_doccano: bool = False  # Its offsets may count UTF-16 units, and its members export a file each.
    values: Mapping[str, list[str] | None] | None = None  # Entities with no offsets, by type.
    task: Task | None = None
    arrows: Sequence[Arrow] | None = None  # `None` if relations were not labelled.


def attempt(read: Callable[..., Any], item: Any, *arguments: Any) -> Any:
    """What `read` makes of an item, or the `BadRecord` that says why nothing, so that the reader can go on."""
    try:
        return item if isinstance(item, BadRecord) else read(item, *arguments)
    except BadRecord as error:
        return error


@contextmanager
def in_format(name: str, hint: str = "") -> Iterator[None]:
    """A reader may take its format's shape for granted. Whatever has another is a bad record."""
    try:
        yield
    except (BadRecord, InputError, UnicodeError):
        raise
    except KeyError as error:
        raise BadRecord(f"lacks the key {error} of the {name} format{hint}") from None
    except (AttributeError, IndexError, RecursionError, StopIteration, TypeError, ValueError) as error:
        raise BadRecord(f"does not fit the {name} format: {error}") from None


def without(mapping: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    rest = dict(mapping)
    for key in keys:
        rest.pop(key, None)
    return rest


def first_key(mapping: Mapping[str, Any], *keys: str) -> str:
    """The first of the keys that is present, or else the first of all, to name in an error."""
    return next(filter(mapping.__contains__, keys), keys[0])


def first_item(record: Mapping[str, Any], key: str) -> Any:
    """The first item of a list, by which formats are told apart; `{}` if there is none."""
    items = record.get(key)
    return items[0] if isinstance(items, list) and items else {}


def has_item_with(record: Mapping[str, Any], key: str, *item_keys: str) -> bool:
    item = first_item(record, key)
    return isinstance(item, dict) and all(item_key in item for item_key in item_keys)


def free_name(name: str, taken: Container[str], suffix: str = "_") -> str:
    while name in taken:
        name += suffix
    return name


def is_label(name: Any) -> bool:
    return isinstance(name, str) and bool(name.strip()) and len(name) <= MAX_LABEL_CHARACTERS and min(name) >= " "


def as_text(cell: Any) -> str:
    """A cell as a spreadsheet shows it. Data frames make NaN of an empty cell, and floats of whole numbers."""
    if isinstance(cell, str):
        return cell
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False, default=as_text)
    if isinstance(cell, Decimal):
        return format(cell, "f")
    if is_day(cell):
        return cell.date().isoformat()
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def is_day(cell: Any) -> bool:
    """Workbooks and data frames hold a date as its midnight."""
    return isinstance(cell, datetime.datetime) and cell.tzinfo is None and cell.time() == datetime.time()


def squeeze(text: str) -> str:
    """A text as it is compared with a quote of it. Tools differ in how they write a quote's whitespace."""
    return "".join(text.replace("\\n", "").split())


def summarise(notes: Notes) -> str:
    return "; ".join(f"{count:,} {note}" for note, count in notes.items())
