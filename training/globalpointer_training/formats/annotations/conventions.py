"""What holds for all records of a file, though a single record may not show it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...core.errors import InputError
from ..context import Context
from ..records import BadRecord
from ..tags import Scheme

FIELDS = ("text", "words", "entities", "start", "end", "length", "label", "quote")


def field_names(given: str | Mapping[str, str] | None) -> dict[str, str]:
    pairs = [pair.partition("=")[::2] for pair in given.split(",")] if isinstance(given, str) else (given or {}).items()
    names = {role.strip(): name.strip() for role, name in pairs}
    if not names.keys() <= set(FIELDS) or not all(names.values()):
        raise InputError(
            f"--field-names takes pairs such as start=from,end=to, for {', '.join(FIELDS)}. Got {given!r}."
        )
    return names


@dataclass
class Conventions:
    context: Context
    names: Mapping[str, str]  # A table's name for each key. Records that are no table's rows have none.
    fields: Mapping[str, str]  # The user's names for the parts of an unknown format.
    keys: set[str] = field(default_factory=set)
    text_key: str | None = None
    list_key: str | None = None  # Where the entities are.
    labelled_field: str | None = None  # Of Label Studio's tasks.
    tags_cell: str | None = None  # A key with all of a text's tags in one string.
    scheme: Scheme | None = None

    def describe(self, *keys: str) -> str:
        listed = ", ".join(repr(self.names.get(key, key)) for key in keys)
        return f"the {'column' if self.names else 'key'}{'s' * (len(keys) > 1)} {listed}"

    def text_key_of(self, record: Mapping[str, Any]) -> str:
        wanted = self.fields.get("text", self.context.options.text_column)
        for key in (self.text_key, *([] if wanted else ["text", "content"])):
            if key is not None and key in record:
                self.context.took(text=self.describe(key))
                return key
        problem = f"has no key {wanted!r}" if wanted else "is in no known format, as no key is obviously the text"
        raise BadRecord(f"{problem}: it has the keys {list(record)!r:.400}. Name the text's with --text-column")
