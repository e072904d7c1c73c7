"""Names on the Hub, which may end in @revision."""

import os
from typing import Any


def is_hub_name(source: Any) -> bool:
    return isinstance(source, str) and not os.path.exists(source)


def split_revision(source: Any) -> tuple[Any, str | None]:
    name, _, revision = source.partition("@") if is_hub_name(source) else (source, "", "")
    return name, revision or None


def claim_revision(model: Any, options: Any) -> Any:
    """The option `revision` is the model's if that is on the Hub, and is otherwise left for the data."""
    if options.revision is None or not is_hub_name(model) or "@" in model:
        return model
    revision, options.revision = options.revision, None
    return f"{model}@{revision}"
