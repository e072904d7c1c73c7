"""JSON Lines and JSON arrays, both read one record at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ...core.errors import InputError
from ..records import MAX_RECORD_CHARACTERS, TOO_DEEP, BadRecord, Placed, attempt, has_item_with
from .files import File, require_decoded
from .limits import TOO_LONG, require_few_values
from .rows import Rows, from_objects

# Narrow enough to leave a title such as "[Sale] boots" to the reader of plain text.
_JSON_START = re.compile(r'\s*(\{\s*("|\}|$)|\[\s*([\[{"\]]|$))')
_ARRAY_OF_RECORDS = re.compile(r'\s*\[((?!\s*")|\s*"([^"\\]|\\.)*+"\s*(\]|,\s*"))')  # Not a [text, {...}] pair.
_SPACE = re.compile(r"\s*")
_CHUNK, _LARGEST_CHUNK = 1 << 16, 1 << 23
_LONGEST_LITERAL = len("-Infinity")


def fits(file: File) -> bool:
    return _JSON_START.match(file.start) is not None


def read(file: File) -> Rows:
    file.context.took(document="a JSON record")
    return from_objects(file.name, _records(file), file.context)


def _records(file: File) -> Iterator[Placed]:
    lines = [line.strip() for line in file.start.split("\n") if line.strip()]
    is_array = bool(_ARRAY_OF_RECORDS.match("\n".join(lines[:3])))
    # An indented record goes on with a key or a value. In JSON Lines, the next line starts another record.
    is_indented = len(lines) > 1 and lines[0].startswith(("{", "[")) and lines[1].startswith('"')
    by_line = ((file.place(number), attempt(_parsed, text)) for number, text in file if text.strip())
    for place, value in _Scanner(file).values(is_array) if is_array or is_indented else by_line:
        is_wrapper = isinstance(value, dict) and "text" not in value and file.context.options.text_column not in value
        if is_wrapper and (wrapped := _wrapped_records(value)) is not None:
            yield from ((f"{file.name}, record {number}", item) for number, item in enumerate(wrapped, 1))
        else:
            yield place, value


def _wrapped_records(value: dict[str, Any]) -> list[Any] | None:
    """Some tools put all records into one object, as in {"classes": [...], "annotations": [...]}."""
    match value:
        case {"rasa_nlu_data": {"common_examples": list(examples)}}:
            return [{"entities": []} | each if isinstance(each, dict) else each for each in examples]
        case {"classes": _, "annotations": list(examples)} | {"data": list(examples)}:
            return examples
    keys = (key for key in ("examples", "documents") for text in ("text", "content") if has_item_with(value, key, text))
    return next((value[key] for key in keys), None)


def _parsed(line: str) -> Any:
    try:
        return json.loads(require_decoded(require_few_values(line)))
    except (ValueError, RecursionError) as error:
        raise BadRecord(_cause(error)) from None


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"is not valid JSON: {error.msg.removesuffix(' at')} at {error.doc[error.pos : error.pos + 20]!r}"
    return TOO_DEEP if isinstance(error, RecursionError) else str(error)


class _Scanner:
    """Walks over JSON values that may span lines, holding little more than the current one."""

    def __init__(self, file: File) -> None:
        self._file = file
        self._buffer, self._position, self._line = "", 0, 1

    def values(self, in_array: bool) -> Iterator[tuple[str, Any]]:
        if in_array:
            self._take("[")
        number = 0
        while self._next_character() not in ("", "]"):
            number += 1
            yield f"{self._file.place(self._line)} (record {number})", self._value()
            if in_array and self._next_character() != "]" and not self._take(","):
                break
        if (in_array and not self._take("]")) or self._next_character():
            cause = f"unexpected {self._next_character()!r}" if self._next_character() else "it ends inside the array"
            raise InputError(f"{self._file.place(self._line)}: is not valid JSON: {cause}.")

    def _value(self) -> Any:
        while True:
            try:
                value, end = json.JSONDecoder().raw_decode(self._buffer, self._position)
                is_bad = isinstance(checked := attempt(require_decoded, self._advance(end)), BadRecord)
                return checked if is_bad else value
            except (ValueError, RecursionError) as error:
                if isinstance(error, json.JSONDecodeError):
                    is_cut = error.msg.startswith("Unterminated") or error.pos >= len(self._buffer) - _LONGEST_LITERAL
                    if is_cut and self._read_more():
                        continue
                    self._advance(error.pos)
                raise InputError(f"{self._file.place(self._line)}: {_cause(error)}.") from None

    def _take(self, character: str) -> bool:
        found = self._next_character() == character
        self._position += found
        return found

    def _next_character(self) -> str:
        while True:
            self._advance(_SPACE.match(self._buffer, self._position).end())  # type: ignore[union-attr]
            if self._position < len(self._buffer) or not self._read_more():
                return self._buffer[self._position : self._position + 1]

    def _advance(self, end: int) -> str:
        passed = self._buffer[self._position : end]
        self._position, self._line = end, self._line + passed.count("\n")
        return passed

    def _read_more(self) -> bool:
        held = len(self._buffer) - self._position
        if held > MAX_RECORD_CHARACTERS:
            raise InputError(f"{self._file.place(self._line)}: {TOO_LONG}.")
        if isinstance(refusal := attempt(require_few_values, self._buffer[self._position :]), BadRecord):
            raise InputError(f"{self._file.place(self._line)}: {refusal}. Write each document on a line of its own.")
        more = self._file.read(min(max(_CHUNK, held), _LARGEST_CHUNK, MAX_RECORD_CHARACTERS + 1 - held))
        if more:
            self._buffer, self._position = self._buffer[self._position :] + more, 0
        return bool(more)
