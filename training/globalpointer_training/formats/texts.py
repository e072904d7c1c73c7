"""Texts and feeds, for the commands that need no labels. Every row comes through, with every cell."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from ..core.document import Document
from .annotations import kinds
from .annotations.cells import with_lists
from .annotations.span_lists import has_spans, words_key
from .annotations.tools import TAGS
from .containers.rows import Rows
from .context import Context
from .records import (
    DISCONTINUOUS,
    NOT_SPANS,
    PROVENANCE_KEYS,
    RESERVED_KEYS,
    TEXT_AS_GIVEN,
    WORD_BOUNDS,
    BadRecord,
    Placed,
    Record,
    as_text,
    attempt,
    free_name,
)
from .sources import Reader
from .words import check_words, word_keys


class TextReader(Reader):
    """Streams the texts of a source, as documents with no entities."""

    def has_at_least(self, count: int) -> bool:
        """It reads the source once more."""
        good = (record for _, record in self._records(self.source) if not isinstance(record, BadRecord))
        return next(islice(good, count - 1, None), None) is not None

    def _from_rows(self, rows: Rows) -> Iterator[Placed]:
        return feed_records(rows)

    def _documents(self, records: Iterator[tuple[str, Record]]) -> Iterator[tuple[str, Document]]:
        for place, record in records:
            document: Any = {"text": record.text, "entities": []}
            yield place, document | record.extras | word_keys(record) | document
        del self.notes[DISCONTINUOUS], self.notes[NOT_SPANS]  # They are about labels.


def feed_records(rows: Rows) -> Iterator[Placed]:
    rows.context.text_key = rows.text_key or "text"
    parse = _Feed(rows).table_row if rows.names else _Feed(rows).json_record
    return ((place, attempt(parse, row)) for place, row in rows.items)


class _Feed:
    """Earlier labels are left out, or in a table go under other keys, so that no reader takes them for the new ones."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        # A row that has only words, or is a labelling tool's task, has its text where that format says.
        self._labelled, self._decode = with_lists(replace(rows, context=Context(rows.context.options)))
        self._labelled_in_words = any(
            words_key(row) or kinds.kind_of(row, self._labelled) == "tags" for row in self._labelled.sample[:10]
        )
        labels = {key for row in rows.sample for key in rows.names if row[key] and _holds_labels(row, key)}
        labels.update(PROVENANCE_KEYS)
        self._keys = [free_name(f"{key}_input", rows.names) if key in labels else key for key in rows.names]
        rows.context.columns.update(zip(self._keys, rows.names.values(), strict=True))

    def table_row(self, row: dict[str, Any]) -> Record:
        cells = dict(zip(self._keys, row.values(), strict=True))
        if not self._rows.text_key:
            return _record((parsed := self._read(row)).text, cells | word_keys(parsed))
        return _record(text := row[self._rows.text_key_of(row)], cells | self._words_beside(text, row))

    def json_record(self, record: dict[str, Any]) -> Record:
        text_key = self._rows.text_key
        has_words = words_key(record) and not isinstance(record.get(text_key or "text"), str)
        if has_words or kinds.holds_text(record, self._labelled):
            parsed = self._read(record)
            text, own = parsed.text, {key: record[key] for key in record if key == text_key and not has_words}
            own |= {**parsed.extras, **word_keys(parsed)}
        else:
            if text_key != "text" and text_key in self._rows.keys:  # Some programs leave out what is null.
                record = record | {text_key: record.get(text_key)}
            text = record[self._rows.text_key_of(record)]
            own = {key: value for key, value in record.items() if not _holds_labels(record, key)}
            own |= self._words_beside(text, record)
        if isinstance(text, list | dict):
            raise BadRecord(f"has a text that is not a string: {text!r:.60}")
        cells = {}
        for key, value in own.items():
            if key not in RESERVED_KEYS or key == text_key:
                self._rows.context.columns.setdefault(key, key)
            elif key in ("text", "entities") or not isinstance(value, list | dict | None):
                self._rows.context.columns.setdefault(new_key := free_name(f"{key}_input", record), key)
                key = new_key
            cells[key] = value
        return _record(text, cells)

    def _words_beside(self, text: Any, row: dict[str, Any]) -> dict[str, Any]:
        """The words that a text was labelled in, where a record has both."""
        if self._labelled_in_words and isinstance(parsed := attempt(self._read, row), Record) and parsed.text == text:
            return word_keys(parsed)
        return {}

    def _read(self, row: dict[str, Any]) -> Record:
        return kinds.read(self._decode(row), self._labelled)


def _holds_labels(row: dict[str, Any], key: str) -> bool:
    if key in ("entities", "spans") and row[key] in ([], None):
        return True
    return isinstance(row[key], list | dict) and (has_spans(row[key]) or (key in TAGS and bool(words_key(row))))


def _record(text: Any, cells: dict[str, Any]) -> Record:
    check_words(as_text(text), cells.get(WORD_BOUNDS))
    given = {} if isinstance(cells.get("text", ""), str) else {TEXT_AS_GIVEN: cells["text"]}
    return Record(as_text(text), [], cells | given)
