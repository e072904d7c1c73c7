"""Documents grouped by one of the user's keys, such as a market."""

import json
from collections.abc import Mapping
from typing import Any

from modeling_globalpointer.text.pairs import value_at

NO_GROUP = "(none)"


def group_of(document: Mapping[str, Any], key: str) -> str:
    return value_name(value_at(document, key))


def value_name(value: Any) -> str:
    if value is None:
        return NO_GROUP
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
