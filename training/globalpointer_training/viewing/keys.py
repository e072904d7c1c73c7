"""The keys of the documents by which the page can filter."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..analysis.groups import group_of
from ..core.document import Document

MAX_VALUES, MAX_VALUE_CHARACTERS = 200, 100
_SHOWN_ELSEWHERE = {"text", "id", "place", "document", "suspicion"}
_BLANK = "(blank)"


def filter_groups(documents: Sequence[Document], market: str | None) -> dict[str, list[str]]:
    """For each key that parts the documents into a few groups, and for the market's always, each document's group."""
    values: dict[str, set[str]] = {}
    for document in documents:
        for key in _plain_keys(document):
            if len(seen := values.setdefault(key, set())) <= MAX_VALUES:
                seen.add(group_of(document, key))
    few = [key for key, seen in values.items() if len(seen) <= MAX_VALUES and key not in _SHOWN_ELSEWHERE]
    short = [key for key in few if max(map(len, values[key])) <= MAX_VALUE_CHARACTERS]
    keys = short if market is None else [market, *short]
    groups = {key: [group_of(document, key) or _BLANK for document in documents] for key in keys}
    return {key: names for key, names in groups.items() if key == market or len(set(names)) > 1}


def _plain_keys(record: Mapping[str, Any]) -> Iterator[str]:
    """Those that hold one value. Inside an object, they are written as in "meta.language"."""
    for key, value in record.items():
        if isinstance(value, Mapping):
            yield from (f"{key}.{inner}" for inner in _plain_keys(value))
        elif not isinstance(value, list | tuple):
            yield str(key)
