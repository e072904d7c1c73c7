"""The keys of the documents by which the page can filter."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..analysis.scores import group_of
from ..core.document import Document

MAX_VALUES, MAX_VALUE_CHARACTERS = 200, 100
_NOT_OFFERED = {"text", "id", "place", "document", "suspicion", "suspect", ""}
_BLANK = "(blank)"


def filter_groups(documents: Sequence[Document], market: str | None) -> dict[str, list[str]]:
    """For each key that parts the documents into a few groups, and for the market's always, each document's group."""
    values: dict[str, set[str]] = {}
    for document in documents:
        for key in _plain_keys(document):
            if len(seen := values.setdefault(key, set())) <= MAX_VALUES:
                seen.add(group_of(document, key))
    keys = [key for key, seen in values.items() if key.partition(".")[0] not in _NOT_OFFERED and _fit_a_menu(seen)]
    if market is not None:
        keys.append(market)
    groups = {key: [group_of(document, key) or _BLANK for document in documents] for key in keys}
    return {key: names for key, names in groups.items() if key == market or len(set(names)) > 1}


def _fit_a_menu(values: set[str]) -> bool:
    return len(values) <= MAX_VALUES and max(map(len, values)) <= MAX_VALUE_CHARACTERS


def _plain_keys(record: Mapping[str, Any]) -> Iterator[str]:
    """Those that hold one value. Inside an object, they are written as in "meta.language"."""
    for key, value in record.items():
        if isinstance(value, Mapping):
            yield from (f"{key}.{inner}" for inner in _plain_keys(value))
        elif not isinstance(value, list | tuple):
            yield str(key)
