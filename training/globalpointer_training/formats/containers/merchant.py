"""Google Merchant's structured titles and descriptions, which stand in for plain ones in a feed of any format."""

import re
from dataclasses import replace
from typing import Any

from ..records import Notes, as_text, attempt
from .headers import filled, plain_name
from .rows import Rows

_TEXTS = ("title", "description", "structured title", "structured description")
_IN_A_CELL = re.compile(r'(?s)\s*(?:default|trained_algorithmic_media)?:(?:"(.*)"\s*|(.*))')


def with_structured_texts(rows: Rows) -> Rows:
    """As at Google, a row's plain text wins if it has both."""
    key, name = str(rows.text_key), plain_name(rows.text_key)
    structured = f"structured {name.removeprefix('structured ')}"
    if name not in _TEXTS or (rows.names and structured not in map(plain_name, rows.names)):
        return rows

    def completed(row: dict[str, Any], notes: Notes) -> dict[str, Any]:
        if name != structured and as_text(row.get(key)).strip():
            return row
        for other, cell in row.items():
            if plain_name(other) == structured and (text := _content(cell)):
                notes[f"texts are the content of their {other}"] += 1
                return row | {key: text}
        return row

    items = ((place, attempt(completed, row, rows.context.notes)) for place, row in rows.items)
    return replace(rows, items=items, sample=[completed(row, Notes()) for row in rows.sample])


def _content(cell: Any) -> Any:
    if isinstance(cell, dict):
        return cell.get("content")
    if isinstance(cell, str) and (parts := _IN_A_CELL.fullmatch(cell)):
        return parts[2] if parts[1] is None else parts[1].replace('""', '"')
    return cell if filled([cell]) else None
