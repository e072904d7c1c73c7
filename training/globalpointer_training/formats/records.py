"""What every reader returns. `reading.py` checks it and makes a document of it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ..core.document import BadRecord as BadRecord

MAX_RECORD_CHARACTERS = 64_000_000
MAX_SENTENCE_LINES = 1_000_000
MAX_JSON_DEPTH = 50
MAX_LABEL_CHARACTERS = 200

# Counts of what was left out or mended. Each key completes the phrase "3 ...".
Notes = Counter[str]
DISCONTINUOUS = "discontinuous entities were left out"
NOT_SPANS = "relations and other annotations that are not spans were left out"


class Mention(NamedTuple):
    """An entity with the file's own offsets."""

    start: int
    end: int
    label: str
    quote: str | None = None  # The entity's text, where the file stores it.
    extras: Mapping[str, Any] = {}


class Record(NamedTuple):
    text: str
    spans: Sequence[Mention]
    extras: Mapping[str, Any] = {}
    inclusive: bool = False  # Whether the format counts an entity's last position as its end.
    words: Sequence[tuple[int, int]] | None = None  # If offsets count words: where each lies in the text.
    from_tags: bool = False  # The file has no offsets, so no option about offsets applies.
    rejection: str | None = None  # A note on why its annotation cannot be used.


class Entry(NamedTuple):
    """A record's place, and the means to parse it. Parsing comes later so that a bad record can be skipped."""

    place: str
    parse: Callable[[], Record]


def without(mapping: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if key not in keys}


def first_key(mapping: Mapping[str, Any], *keys: str) -> str:
    """The first of the keys that is present, or else the first of all, to name in an error."""
    return next((key for key in keys if key in mapping), keys[0])


def first_item(record: Mapping[str, Any], key: str) -> Any:
    """The first item of a list, by which formats are told apart; `{}` if there is none."""
    items = record.get(key)
    return items[0] if isinstance(items, list) and items else {}


def has_item_with(record: Mapping[str, Any], key: str, *item_keys: str) -> bool:
    item = first_item(record, key)
    return isinstance(item, dict) and all(item_key in item for item_key in item_keys)


def is_triple(item: Any) -> bool:
    return isinstance(item, list) and len(item) == 3


def refuse(cause: str) -> Record:
    raise BadRecord(cause)


def squeeze(text: str) -> str:
    """A text as it is compared with a quote of it. Tools differ in how they write a quote's whitespace."""
    return "".join(text.replace("\\n", "").split())


def summarise(notes: Notes) -> str:
    return "; ".join(f"{count:,} {note}" for note, count in notes.items())
