"""The shapes of JSON records and of rows. Each module has `recognises(record, file)` and `read(record, file)`."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from ...core.errors import InputError
from ..containers.headers import find_name, obvious_text
from ..containers.json_files import TOO_DEEP
from ..context import Context
from ..records import (
    MAX_JSON_DEPTH,
    RESERVED_KEYS,
    BadRecord,
    Entry,
    Notes,
    Placed,
    Record,
    as_text,
    feed_record,
    free_name,
    without,
)
from ..spooling import sampled, spooled
from ..values import Values, values_by_type
from . import cluener, label_studio, prodigy, span_lists, tagged, uie, w2ner
from .conventions import Conventions, field_names
from .label_columns import Evidence, type_of

# The first to recognise a record reads it. Records are told apart singly, as many hold no entity to go by.
_SPECIAL = {
    "label-studio": label_studio,
    "prodigy": prodigy,
    "cluener": cluener,
    "uie": uie,
    "w2ner": w2ner,
    "tags": tagged,
}
SCHEMAS = _SPECIAL | dict.fromkeys(
    ("cmeee", "stockmark", "doccano", "spacy", "gliner", "mentions", "globalpointer"), span_lists
)

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def entries(
    values: Iterable[Placed],
    source: str,
    context: Context,
    text_key: str | None = None,
    names: Mapping[str, str] | None = None,
    written: Sequence[str] = (),
) -> Iterator[Entry]:
    """A table gives its `text_key`, the `names` of its columns by key, and those that it marks as `written` by us."""
    sample, records = sampled((place, _as_object(value, context.notes)) for place, value in values)
    good = [record for _, record in sample if isinstance(record, dict)]
    reader = RecordReader(good, context, text_key, names)
    has_labels = any(map(reader.has_labels, good))
    if context.annotated and context.options.label_columns:
        reader.value_keys = _named_keys(reader, good, source, has_labels)
    elif context.annotated and reader.text_key and not has_labels and any(len(record) > 1 for record in good):
        evidence, key = Evidence(reader.names, written), reader.text_key

        def weigh(item: Placed) -> None:
            if isinstance(item[1], dict):
                evidence.add(as_text(item[1].get(key)), without(item[1], key, *RESERVED_KEYS))

        records = spooled(records, weigh)
        reader.value_keys = evidence.label_columns(source)
    if reader.value_keys:
        context.took(labels=f"the values in {reader.describe(*reader.value_keys)}")
    return (Entry(place, partial(reader.parse, record)) for place, record in records)


def needs_no_text_key(record: dict[str, Any]) -> bool:
    return bool(span_lists.words_key(record)) or label_studio.is_task(record)


def _named_keys(reader: "RecordReader", sample: list[dict[str, Any]], source: str, has_labels: bool) -> list[str]:
    wanted = reader.context.options.label_columns
    wanted = wanted.split(",") if isinstance(wanted, str) else wanted
    keys = {name: key for key, name in reader.names.items()} or {key: key for record in sample for key in record}
    found = [find_name(keys, name) for name in wanted]
    if has_labels and not any(found):  # The option is meant for another of the command's files.
        return []
    if None in found and sample:
        missing = wanted[found.index(None)]
        raise InputError(f"{source} has no column {missing!r} for --label-columns. It has {list(keys)!r:.1000}.")
    return [keys[name] for name in found if name]


class RecordReader(Conventions):
    """Reads the records of one file, by the conventions that its first ones show."""

    def __init__(
        self, sample: list[dict[str, Any]], context: Context, text_key: str | None, names: Mapping[str, str] | None
    ) -> None:
        super().__init__(context, names or {}, field_names(context.options.field_names))
        self.keys = {key for record in sample for key in record}
        self.text_key = text_key or (None if names else self._text_key(sample))
        self.labelled_field = label_studio.labelled_field(sample)
        self.tags_cell = tagged.find_tags_cell(sample, self)
        self.scheme = tagged.find_file_scheme(sample, self)
        self.list_key = next((key for record in sample if (key := span_lists.find_list(record, self))), None)
        self.value_keys: list[str] = []
        context.text_key = self.text_key if self.text_key and not context.annotated else "text"

    def _text_key(self, sample: list[dict[str, Any]]) -> str | None:
        strings = list({key: None for record in sample for key, value in record.items() if isinstance(value, str)})
        if wanted := self.fields.get("text", self.context.options.text_column):
            # Our own documents need no option, which is then meant for another of the command's files.
            is_ours = self.context.annotated and {"text", "entities"} <= self.keys
            return find_name(strings, str(wanted)) or ("text" if is_ours else str(wanted))
        usual = (key for key in ("source", "data") if key in strings)  # SageMaker's name, and old doccano's.
        return "text" if "text" in self.keys else obvious_text(strings) or next(usual, None)

    def has_labels(self, record: dict[str, Any]) -> bool:
        return self._schema(record) != "globalpointer" or span_lists.find_list(record, self) is not None

    def _schema(self, record: dict[str, Any]) -> str:
        if self.context.options.format in SCHEMAS:
            return self.context.options.format
        recognised = (name for name, module in _SPECIAL.items() if module.recognises(record, self))
        return "globalpointer" if self.fields else next(recognised, "globalpointer")

    def parse(self, record: Any) -> Record:
        if isinstance(record, BadRecord):
            raise record
        if not self.context.annotated:
            return self._unlabelled(record)
        is_values = self.value_keys and (
            self.names or self.context.options.label_columns or not self.has_labels(record)
        )
        parsed = self._values(record) if is_values else self.read(record)
        for key in record:
            if key == self.text_key or key in parsed.extras:
                self.context.columns.setdefault("text" if key == self.text_key else key, self.names.get(key, key))
        if self.names and not isinstance(parsed.text, str):  # A sheet has empty cells, and titles that are numbers.
            return parsed._replace(text=as_text(parsed.text))
        return parsed

    def read(self, record: dict[str, Any]) -> Record:
        name = self._schema(record)
        try:
            return SCHEMAS[name].read(record, self)
        except BadRecord:
            raise
        except KeyError as error:
            raise BadRecord(f"lacks the key {error} of the {name} format. --field-names gives other names") from None
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            raise BadRecord(f"does not fit the {name} format: {error}") from None

    def _values(self, record: dict[str, Any]) -> Record:
        text_key, values = self.text_key_of(record), Values()
        for key in self.value_keys:
            if record.get(key) is not None or self.names:
                values |= values_by_type(type_of(self.names.get(key, key)), record[key])
        return Record(record[text_key], [], without(record, text_key, *self.value_keys), values=values)

    def _unlabelled(self, record: dict[str, Any]) -> Record:
        """Labels are dropped if they are in a known format. Whatever else the record holds is the user's own."""
        if self.text_key not in (None, "text") and self.text_key in self.keys and not needs_no_text_key(record):
            record = record | {self.text_key: record.get(self.text_key)}  # Some programs leave out what is null.
        try:
            parsed = self.read(record)
        except BadRecord:
            if self.text_key not in record and needs_no_text_key(record):
                raise
            parsed = None
        is_named = self.context.options.text_column and self.text_key in record
        if parsed is None or parsed.values is not None or (is_named and parsed.text != record[str(self.text_key)]):
            key = self.text_key_of(record)
            parsed = Record(record[key], [], without(record, key))
        cells = {}
        kept = {key: value for key, value in record.items() if key == self.text_key or key in parsed.extras}
        for key, value in {**kept, **parsed.extras}.items():
            is_clash = key in RESERVED_KEYS and key != self.text_key
            is_own = key in ("text", "entities") or not isinstance(value, list | dict | None)
            new_key = free_name(f"{key}_input", record) if is_clash and is_own else key
            cells[new_key] = value
            if not is_clash or is_own:
                self.context.columns.setdefault(new_key, key)
        if isinstance(parsed.text, list | dict):
            raise BadRecord(f"has a text that is not a string: {parsed.text!r:.60}")
        return feed_record(parsed.text, cells)


def _as_object(value: Any, notes: Notes) -> dict[str, Any] | BadRecord:
    try:
        value = _well_formed(value, notes)
    except BadRecord as error:
        return error
    match value:
        case dict() | BadRecord():
            return value
        case str():
            return {"text": value}
        case [str(text), dict(annotations)]:
            return annotations | {"text": text}
        case [str(text), list(entities)]:
            return {"text": text, "entities": entities}
        case None | float():
            return BadRecord(f"has no text, but {value}")
    return BadRecord(f"is neither a JSON object nor a [text, annotations] pair: {value!r:.60}")


def _well_formed(value: Any, notes: Notes, depth: int = 1) -> Any:
    """Refuse deep nesting, and replace halves of surrogate pairs one for one: neither Arrow nor UTF-8 holds them."""
    if value is None or (isinstance(value, str) and value.isascii()):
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
