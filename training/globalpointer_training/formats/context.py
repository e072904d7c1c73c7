"""What the readers of one source share: what the user asked for, and what they find out."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from .records import Notes

T = TypeVar("T")

EXAMPLES_SHOWN, _READINGS_SHOWN = 20, 4
_ROLES = {"text": "the text is", "labels": "the labels are", "document": "a document is"}


@dataclass
class Context:
    options: Any  # ReadingOptions
    reads_labels: bool = False
    needs_labels: bool = False  # If not, a file in no other format holds one text a line.
    not_types: Collection[str] = ()  # Keys that say something about a text, such as its context.
    notes: Notes = field(default_factory=Counter)
    examples: dict[str, list[dict[str, str]]] = field(default_factory=dict)  # Of some of the notes.
    columns: dict[str, str] = field(default_factory=dict)  # The source's name for each key of a document, in order.
    text_key: str = "text"  # The key in `columns` that holds the text.
    has_fixed_columns: bool = False  # Whether `columns` is complete with the first document.
    schema: Any = None  # Of a Parquet file.
    _taken: dict[str, list[str]] = field(default_factory=dict)

    def took(self, **readings: str) -> None:
        """Record what was taken for the `text`, the `labels` or a `document`."""
        for role, reading in readings.items():
            taken = self._taken.setdefault(role, [])
            if reading not in taken and len(taken) < _READINGS_SHOWN:
                taken.append(reading)

    def note(self, note: str, *, keeps_all: bool = False, **example: str) -> None:
        self.notes[note] += 1
        if keeps_all or self.notes[note] <= EXAMPLES_SHOWN:
            self.examples.setdefault(note, []).append(example)

    @property
    def interpretation(self) -> str:
        if not self._taken:
            return "Nothing was read."
        taken = {"labels": ["missing"]} | self._taken | ({} if self.reads_labels else {"labels": ["not read"]})
        sentence = "; ".join(f"{words} {' or '.join(taken[role])}" for role, words in _ROLES.items() if role in taken)
        return f"{sentence[0].upper()}{sentence[1:]}."


def once_per_file(decide: Callable[[Any], T]) -> Callable[[Any], T]:
    """Keeps what a function finds in the start of a file, for as long as that file is read."""
    decided: WeakKeyDictionary[Any, T] = WeakKeyDictionary()
    return lambda file: decided[file] if file in decided else decided.setdefault(file, decide(file))
