"""Names on the Hub, which may end in @revision."""

import os
from typing import Any


def is_hub_name(source: Any) -> bool:
    return isinstance(source, str) and not os.path.exists(source)


def split_revision(source: Any) -> tuple[Any, str | None]:
    name, _, revision = source.partition("@") if is_hub_name(source) else (source, "", "")
    return name, revision or None


def at_revision(model: Any, revision: str | None) -> Any:
    """A name on the Hub with the revision at its end, unless it has one. Any other model stays as it is."""
    return f"{model}@{revision}" if revision and is_hub_name(model) and "@" not in model else model
